// SPDX-License-Identifier: MIT
#include "sources/translate/arena.hpp"

#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>

#include "sources/time/thread_clock.hpp"
#include "sources/translate/shared_cache.hpp"
#include "support/errors.hpp"

namespace bts::translate {
namespace {

constexpr std::uint64_t mebibyte = 1 << 20;
constexpr std::uint64_t arena_alignment = std::uint64_t{64} << 30;
// For slots and tracks.
constexpr std::uint64_t most_added_bytes = 6144 * mebibyte;
constexpr std::uint64_t least_cache_bytes = mebibyte / 4;
constexpr std::size_t slots_kept_for_sandbox = 64;
// Each mapping counts against the process's vm.max_map_count.
constexpr std::size_t most_long_tracks = 64;

// The tracer maps what the process does, so the limits of both count.
std::uint64_t address_space_limit(pid_t tid) {
  rlimit theirs{RLIM_INFINITY, RLIM_INFINITY};
  rlimit ours = theirs;
  prlimit(tid, RLIMIT_AS, nullptr, &theirs);
  getrlimit(RLIMIT_AS, &ours);
  return std::min(theirs.rlim_cur, ours.rlim_cur);
}

// The code cache has one such share, and the tracks together have another.
std::uint64_t share_of(std::uint64_t limit) {
  return page_floor(limit / 32);
}

// From here on, the usual shared cache is no more than a third share.
bool may_share_within(std::uint64_t limit) {
  return limit >= 4096 * mebibyte;
}

offset cache_end_within(std::uint64_t limit, std::uint64_t wanted_bytes) {
  return cache_start +
         page_ceiling(std::min(wanted_bytes, std::max(share_of(limit), least_cache_bytes)));
}

// Far below where the kernel places mappings, so that the program's own land where they would
// have, yet in the range that the sanitizers leave to programs. ThreadSanitizer's begins at
// 0x7e8000000000, and the shared cache lies below the base.
result<std::uint64_t> choose_base(pid_t tid) {
  const std::vector<maps_entry> maps = BTS_TRY(read_maps(tid));
  for (std::uint64_t base = 0x7ec000000000; base >= arena_alignment; base -= arena_alignment) {
    const address_range wanted{base - 2 * most_shared_bytes, base + arena_alignment};
    if (std::ranges::none_of(
            maps, [&](const maps_entry& entry) { return entry.range.overlaps(wanted); })) {
      return base;
    }
  }
  return make_error(error_code::unsupported, "its address space has no room for a code cache");
}

// Nothing gains the right to execute after it is mapped, which a hardened process would refuse.
void queue_protection(injector& calls, address_range all) {
  calls.queue("madvise", SYS_madvise, {all.start, all.size(), MADV_DONTFORK});
  calls.queue("madvise", SYS_madvise, {all.start, all.size(), MADV_DONTDUMP});
  calls.queue("mprotect", SYS_mprotect, {all.end - page_size, page_size, PROT_NONE});
}

address_range range_of(const track& whole) {
  const std::uint64_t start = whole.records.address;
  return {start, start + whole.most_mappings * whole.capacity * sizeof(raw_record)};
}

}  // namespace

arena::arena(shared_view fixed_part, std::uint64_t base, std::uint64_t total_bytes,
             std::shared_ptr<shared_cache> shared_code, bool has_stamps)
    : shared_code_(std::move(shared_code)),
      start_(shared_code_ ? shared_code_->range().start : base),
      base_(base),
      end_(base + fixed_part.size()),
      total_bytes_(total_bytes),
      fixed_part_(std::move(fixed_part)),
      last_page_(fixed_part_.split_last_page()),
      cache_end_(offset_of(end_ - page_size)),
      has_stamps_(has_stamps) {}

result<std::unique_ptr<arena>> arena::create(traced_thread& thread) {
  const std::uint64_t limit = address_space_limit(thread.task.tid());
  const std::uint64_t size =
      bytes_before(cache_end_within(limit, thread.options.code_cache_bytes)) + page_size;
  const std::uint64_t base = BTS_TRY(choose_base(thread.task.tid()));
  // A System V segment is mapped whole for a moment.
  const std::uint64_t total = size + std::clamp(page_floor(limit / 4), mebibyte, most_added_bytes);

  const sharing_request wanted{base, size, total};
  if (auto shared_code =
          may_share_within(limit) ? shared_cache::for_process_of(thread, base) : nullptr) {
    if (auto made = create_sharing(thread, wanted, std::move(shared_code))) return made;
  }

  const auto calls = BTS_TRY(thread.inject());
  shared_view view = BTS_TRY(share_memory(thread, *calls, wanted));
  queue_protection(*calls, {base, base + size});
  const auto ready = calls->call("mprotect", SYS_mprotect,
                                 {base, bytes_before(search_table), PROT_READ | PROT_WRITE});
  if (!ready) {
    (void)calls->call("munmap", SYS_munmap, {base, size});
    return ready.error();
  }
  // The tables that are about to be filled. This spares a fault for each page.
  madvise(view.data(), bytes_before(search_table), MADV_POPULATE_WRITE);
  return std::make_unique<arena>(std::move(view), base, total, nullptr,
                                 thread.clock().times_calls());
}

// Every child pays for this, so most of the calls are made together.
result<std::unique_ptr<arena>> arena::create_sharing(traced_thread& thread,
                                                     const sharing_request& wanted,
                                                     std::shared_ptr<shared_cache> shared_code) {
  const std::uint64_t start = shared_code->range().start;
  const syscall_arguments unmap_all{start, wanted.address + wanted.total_bytes - start};
  const auto set_up = [&](injector& calls,
                          std::uint64_t descriptor) -> result<std::unique_ptr<arena>> {
    auto view = queue_sharing(thread, calls, wanted);
    if (!view) {
      calls.queue_close(descriptor);
      return view.error();
    }
    shared_code->queue_tables(calls, descriptor);
    auto made = std::make_unique<arena>(*std::move(view), wanted.address, wanted.total_bytes,
                                        shared_code, thread.clock().times_calls());
    queue_protection(calls, made->range());
    BTS_TRY(made->add_slot(calls));
    return made;
  };

  const auto calls = BTS_TRY(thread.inject());
  BTS_TRY(calls->check("munmap", SYS_munmap, unmap_all));
  auto made = set_up(*calls, BTS_TRY(shared_code->map_code(thread, *calls)));
  if (!made) {
    calls->start_over();
    (void)calls->call("munmap", SYS_munmap, unmap_all);
  }
  return made;
}

void arena::unmap(traced_thread& thread) const {
  const auto calls = thread.inject();
  if (!calls) return;
  std::vector<address_range> holes = holes_;
  holes.push_back({end_, end_});
  std::ranges::sort(holes, {}, &address_range::start);
  std::uint64_t start = start_;
  for (const address_range& hole : holes) {
    if (hole.start > start) (void)(*calls)->call("munmap", SYS_munmap, {start, hole.start - start});
    start = hole.end;
  }
}

// Stretching the last guard page over more of the memory needs no descriptor. What is reserved but
// not writable is inaccessible, and so is the new last page.
result<shared<std::uint8_t>> arena::extend(injector& calls, std::uint64_t writable_bytes,
                                           std::uint64_t reserved_bytes) {
  const std::uint64_t start = end_;
  const std::uint64_t size = reserved_bytes + page_size;
  if (start + size > reserved_range().end) {
    return make_error(error_code::limit_exceeded,
                      "the limit on its address space leaves no room for more threads");
  }
  const syscall_arguments open_up{start, writable_bytes, PROT_READ | PROT_WRITE};
  BTS_TRY(calls.check("mprotect", SYS_mprotect, open_up));
  shared_view view = BTS_TRY(last_page_.map_following(size));
  BTS_TRY(calls.call("mremap", SYS_mremap, {start - page_size, page_size, page_size + size}));
  end_ += size;
  last_page_ = view.split_last_page();
  view.truncate(writable_bytes);
  BTS_TRY(calls.call("mprotect", SYS_mprotect, open_up));
  return shared<std::uint8_t>{start, added_parts_.emplace_back(std::move(view)).data()};
}

std::uint64_t arena::slot_bytes() const {
  return (has_stamps_ ? sizeof(call_stamps) : 0) + sizeof(thread_slot);
}

result<void> arena::add_slot(injector& calls) {
  if (slot_count_ == most_slots) {
    return make_error(error_code::limit_exceeded,
                      "it has more than " + std::to_string(most_slots) + " threads");
  }
  const auto added = BTS_TRY(extend(calls, slot_bytes(), slot_bytes()));
  const std::uint64_t start = slot_bytes() - sizeof(thread_slot);
  free_slots_.reserve(++slot_count_);  // So that returning one can't fail.
  free_slots_.push_back(
      {added.address + start, reinterpret_cast<thread_slot*>(added.data + start)});
  return {};
}

result<shared<thread_slot>> arena::take_slot(traced_thread& thread) {
  if (free_slots_.empty()) {
    const auto calls = BTS_TRY(thread.inject());
    BTS_TRY(add_slot(*calls));
  }
  const shared<thread_slot> slot = free_slots_.back();
  free_slots_.pop_back();
  return slot;
}

void arena::return_slot(shared<thread_slot> slot) {
  free_slots_.push_back(slot);
}

std::uint64_t arena::track_bytes() const {
  std::uint64_t sum = 0;
  for (const track& each : tracks_) sum += range_of(each).size();
  return sum;
}

track* arena::take_track(traced_thread& thread, std::uint64_t capacity,
                         std::uint32_t most_mappings) {
  // Under <bts/ptrace.h>, each thread has a ring size of its own.
  const auto fitting = std::find_if(free_tracks_.rbegin(), free_tracks_.rend(), [&](track* free) {
    return free->capacity == capacity && free->most_mappings <= most_mappings;
  });
  if (fitting != free_tracks_.rend()) {
    track* found = *fitting;
    std::erase(free_tracks_, found);
    return found;
  }
  const std::uint64_t bytes = capacity * sizeof(raw_record);
  const std::uint64_t share = std::min(share_of(address_space_limit(thread.task.tid())),
                                       most_added_bytes - most_slots * (slot_bytes() + page_size));
  const std::uint64_t room = share - std::min(share, track_bytes());
  if (bytes > room) return nullptr;
  // Where room is short, most of it is left to other threads.
  const std::uint64_t mappings = tracks_.size() < most_long_tracks
                                     ? std::clamp<std::uint64_t>(room / 4 / bytes, 1, most_mappings)
                                     : 1;
  const auto calls = thread.inject();
  if (!calls) return nullptr;
  const auto added = extend(**calls, bytes, bytes * mappings);
  if (!added) return nullptr;
  free_tracks_.reserve(tracks_.size() + 1);
  return &tracks_.emplace_back(track{{added->address, reinterpret_cast<raw_record*>(added->data)},
                                     capacity,
                                     1,
                                     static_cast<std::uint32_t>(mappings)});
}

void arena::lengthen(traced_thread& thread, track& short_track) {
  if (short_track.mappings == short_track.most_mappings) return;
  const std::uint64_t start = short_track.records.address;
  const std::uint64_t bytes = short_track.capacity * sizeof(raw_record);
  const std::uint64_t next = start + short_track.mappings * bytes;
  const auto calls = thread.inject();
  if (!calls || !(*calls)->call("mremap", SYS_mremap,
                                {start, 0, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, next})) {
    return;
  }
  ++short_track.mappings;
  // One call is much cheaper than a fault for each page.
  (void)(*calls)->call("madvise", SYS_madvise, {next, bytes, MADV_POPULATE_READ});
}

void arena::prepare_for(traced_thread& thread, const syscall_policy& future) {
  const std::uint64_t from = thread.space->system_call_instruction + system_call_code.size();
  const std::uint64_t size = slot_bytes();
  if (future.allows({SYS_mremap, {end_ - page_size, page_size, size + 2 * page_size}, from}) &&
      future.allows({SYS_mprotect, {end_, size, PROT_READ | PROT_WRITE}, from})) {
    return;
  }
  const std::uint64_t affordable = share_of(address_space_limit(thread.task.tid())) / size;
  const auto calls = thread.inject();
  while (calls && free_slots_.size() < std::min(slots_kept_for_sandbox, affordable) &&
         add_slot(**calls)) {
  }
}

bool arena::exceeds_share_of(std::uint64_t limit) const {
  return cache_end_within(limit, cache_end_ - cache_start) < cache_end_ ||
         track_bytes() > share_of(limit) || (start_ != base_ && !may_share_within(limit));
}

void arena::shrink_to_share_of(traced_thread& thread, std::uint64_t limit) {
  const auto calls = thread.inject();
  const auto give_up = [&](address_range part) {
    if (calls && !part.empty() && (*calls)->call("munmap", SYS_munmap, {part.start, part.size()})) {
      holes_.push_back(part);
    }
  };
  if (calls && start_ != base_ && (*calls)->call("munmap", SYS_munmap, {start_, base_ - start_}))
    start_ = base_;
  const offset old_end = cache_end_;
  cache_end_ = cache_end_within(limit, old_end - cache_start);
  give_up({address(cache_end_), address(old_end)});
  fixed_part_.truncate(bytes_before(cache_end_));
  for (const track& unused : tracks_) give_up(range_of(unused));
  tracks_.clear();
  free_tracks_.clear();
}

}  // namespace bts::translate
