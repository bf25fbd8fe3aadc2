// SPDX-License-Identifier: MIT
#include "sources/translate/arena.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <algorithm>

#include "support/errors.hpp"

namespace bts::translate {
namespace {

constexpr std::uint64_t reach = std::uint64_t{64} << 30;
static_assert(cache_start + (1U << 30) + page_size + most_slots * slot_bytes <= reach);
constexpr std::uint64_t most_growth = std::uint64_t{128} << 20;
constexpr std::size_t slots_kept_for_sandbox = 64;

// Far below where the kernel places mappings, so that the program's own land where they would
// have, yet in the range that the sanitizers leave to programs.
result<std::uint64_t> choose_base(pid_t tid) {
  const std::vector<maps_entry> maps = BTS_TRY(read_maps(tid));
  for (std::uint64_t base = 0x7e8000000000; base >= reach; base -= reach) {
    const address_range wanted{base, base + reach};
    if (std::none_of(maps.begin(), maps.end(),
                     [&](const maps_entry& entry) { return entry.range.overlaps(wanted); })) {
      return base;
    }
  }
  return make_error(error_code::unsupported, "its address space has no room for a code cache");
}

result<unique_fd> open_and_seal(pid_t tid, std::uint64_t descriptor) {
  rlimit file_size{};
  getrlimit(RLIMIT_FSIZE, &file_size);
  if (file_size.rlim_cur < reach) {
    return make_error(error_code::unsupported, "the file size limit also binds its shared memory",
                      "lift it with ulimit -f unlimited");
  }
  const std::string path = proc_path(tid, "fd/" + std::to_string(descriptor));
  unique_fd file(open(path.c_str(), O_RDWR | O_CLOEXEC));
  if (!file || ftruncate(file.get(), reach) < 0 ||
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0) {
    return errno_error("can't share memory with it");
  }
  return file;
}

// Nothing gains the right to execute after it is mapped, which a hardened process would refuse.
// The last page stays inaccessible, and is what the first slot grows from.
result<void> protect(injector& calls, std::uint64_t base, offset cache_end) {
  const std::uint64_t size = cache_end + page_size;
  BTS_TRY(calls.call("madvise", SYS_madvise, {base, size, MADV_DONTFORK}));
  BTS_TRY(calls.call("madvise", SYS_madvise, {base, size, MADV_DONTDUMP}));
  BTS_TRY(calls.call("mprotect", SYS_mprotect, {base, search_table, PROT_READ | PROT_WRITE}));
  BTS_TRY(calls.call("mprotect", SYS_mprotect, {base + cache_end, page_size, PROT_NONE}));
  return {};
}

result<std::unique_ptr<arena>> map_arena(injector& calls, pid_t tid, std::uint64_t descriptor,
                                         offset cache_end) {
  unique_fd file = BTS_TRY(open_and_seal(tid, descriptor));
  shared_view view = BTS_TRY(shared_view::map(file.get(), 0, cache_end));
  madvise(view.data(), call_filters, MADV_POPULATE_WRITE);  // Spares a fault for each page.
  const std::uint64_t base = BTS_TRY(choose_base(tid));
  const std::uint64_t size = cache_end + page_size;
  BTS_TRY(calls.call(
      "mmap", SYS_mmap,
      {base, size, PROT_READ | PROT_EXEC, MAP_SHARED | MAP_FIXED_NOREPLACE, descriptor, 0}));
  if (auto ready = protect(calls, base, cache_end); !ready) {
    (void)calls.call("munmap", SYS_munmap, {base, size});
    return ready.error();
  }
  return std::make_unique<arena>(std::move(file), std::move(view), base, cache_end);
}

}  // namespace

result<shared_view> shared_view::map(int file, std::uint64_t start, std::uint64_t size) {
  void* data =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, static_cast<off_t>(start));
  if (data == MAP_FAILED) return errno_error("can't map the memory shared with it");
  madvise(data, size, MADV_DONTFORK);
  return shared_view(static_cast<std::uint8_t*>(data), size);
}

shared_view::~shared_view() {
  if (data_ != nullptr) munmap(data_, size_);
}

result<std::unique_ptr<arena>> arena::create(traced_thread& thread, std::uint64_t cache_bytes) {
  const auto calls = BTS_TRY(thread.inject());
  BTS_TRY(calls->check("close", SYS_close, {}));
  const std::uint8_t name[] = "btstrace";
  const std::uint64_t name_address = BTS_TRY(calls->lend_stack(name));
  const std::uint64_t descriptor = BTS_TRY(calls->call(
      "memfd_create", SYS_memfd_create, {name_address, MFD_CLOEXEC | MFD_ALLOW_SEALING}));
  const auto cache_end = static_cast<offset>(page_ceiling(cache_start + cache_bytes));
  auto made = map_arena(*calls, thread.task.tid(), descriptor, cache_end);
  BTS_TRY(calls->call("close", SYS_close, {descriptor}));
  return made;
}

void arena::unmap(traced_thread& thread) const {
  if (const auto calls = thread.inject()) {
    (void)(*calls)->call("munmap", SYS_munmap, {base_, range().size()});
  }
}

address_range arena::range() const {
  return {base_, base_ + cache_end_ + page_size + slots_.size() * slot_bytes};
}

// Stretching the last guard page over more of the file needs no descriptor.
result<void> arena::add_slot(injector& calls) {
  if (slots_.size() == most_slots) {
    return make_error(error_code::limit_exceeded,
                      "it has more than " + std::to_string(most_slots) + " threads");
  }
  const std::uint64_t start = range().end;
  const std::array<std::uint64_t, 6> open_up{start, slot_bytes - page_size, PROT_READ | PROT_WRITE};
  BTS_TRY(calls.check("mprotect", SYS_mprotect, open_up));
  shared_view view = BTS_TRY(shared_view::map(file_.get(), start - base_, slot_bytes));
  BTS_TRY(calls.call("mremap", SYS_mremap, {start - page_size, page_size, page_size + slot_bytes}));
  slots_.push_back(std::move(view));
  BTS_TRY(calls.call("mprotect", SYS_mprotect, open_up));
  free_slots_.push_back({start, slots_.back().data()});
  return {};
}

result<thread_slot> arena::take_slot(traced_thread& thread) {
  if (free_slots_.empty()) {
    const auto calls = BTS_TRY(thread.inject());
    BTS_TRY(add_slot(*calls));
  }
  const thread_slot slot = free_slots_.back();
  free_slots_.pop_back();
  return slot;
}

void arena::return_slot(thread_slot slot, std::uint64_t growth) {
  if (growth > 0) madvise(slot.data, slot_bytes, MADV_REMOVE);
  growth_ -= growth;
  free_slots_.push_back(slot);
}

void arena::prepare_for(traced_thread& thread, const call_policy& future) {
  const std::uint64_t start = range().end;
  const std::uint64_t from = thread.space->system_call_instruction + 2;
  if (future.allows({SYS_mremap, {start - page_size, page_size, page_size + slot_bytes}, from}) &&
      future.allows(
          {SYS_mprotect, {start, slot_bytes - page_size, PROT_READ | PROT_WRITE}, from})) {
    return;
  }
  const auto calls = thread.inject();
  while (calls && free_slots_.size() < slots_kept_for_sandbox && add_slot(**calls)) {
  }
}

bool arena::allow_growth(std::uint64_t bytes) {
  if (growth_ + bytes > most_growth) return false;
  growth_ += bytes;
  return true;
}

}  // namespace bts::translate
