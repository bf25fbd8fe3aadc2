// SPDX-License-Identifier: MIT
#include "sources/translate/shared_cache.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "maps/mapped_files.hpp"
#include "process/descriptor_gift.hpp"
#include "support/errors.hpp"

namespace bts::translate {
namespace {

constexpr std::uint64_t blank_table_bytes = bytes_before(search_table);

}  // namespace

// The first process translates for itself, which gives slightly faster code and costs a lone
// program nothing. With other threads about, the descriptor that it opens could be noticed.
std::shared_ptr<shared_cache> shared_cache::for_process_of(traced_thread& thread,
                                                           std::uint64_t base) {
  if (!thread.born_traced || thread.space->threads.size() > 1 || !thread.space->memory.is_open())
    return nullptr;
  // Each user has a cache apart, since it shows the code of the files that have run.
  constexpr std::size_t most_users = 8;
  struct stat owner{};
  if (stat(proc_path(thread.task.tid(), "").c_str(), &owner) != 0) return nullptr;
  auto& caches = thread.process->tree->translations;
  if (caches.size() == most_users && !caches.contains(owner.st_uid)) caches.clear();
  std::shared_ptr<shared_cache>& current = caches[owner.st_uid];
  if (!current || current->is_full()) {
    const std::uint64_t size =
        table_bytes + page_ceiling(std::min(thread.options.code_cache_bytes, most_shared_bytes)) +
        blank_table_bytes;
    auto made = make_read_only_memory(size);
    if (!made) return nullptr;
    current = std::make_shared<shared_cache>(std::move(made->file), std::move(made->view), base);
  }
  return current->memory_.base == base ? current : nullptr;
}

shared_cache::shared_cache(unique_fd file, shared_view view, std::uint64_t base)
    : file_(std::move(file)),
      path_(proc_path(getpid(), "fd/" + std::to_string(file_.get()))),
      view_(std::move(view)),
      index_(offset::none - (view_.size() - blank_table_bytes)),
      memory_{view_.data() + (offset::none - index_), base},
      regions_(memory_, index_) {
  regions_.expect_much_code(true);
  regions_.reset(index_ + table_bytes, offset::none, [](assembler& out) {
    out.mark(stage::native, 0);
    out.copy(call_runner::code);
  });
}

bool shared_cache::is_full() const {
  return regions_.is_full() || images_.size() + 1 == binding_tables::most_images;
}

// In another root or PID namespace, the path may lead to anything.
bool shared_cache::is_visible_to(pid_t tid) const {
  struct stat ours{};
  struct stat theirs{};
  return fstat(file_.get(), &ours) == 0 &&
         stat(proc_path(tid, "root" + path_).c_str(), &theirs) == 0 &&
         ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino;
}

// The path takes fewer stops, but only our own user can open it.
result<std::uint64_t> shared_cache::open_in(traced_thread& thread, injector& calls) const {
  BTS_TRY(calls.check("close", SYS_close, {}));
  if (is_visible_to(thread.task.tid())) {
    const std::uint64_t path = BTS_TRY(
        calls.lend_stack({reinterpret_cast<const std::uint8_t*>(path_.c_str()), path_.size() + 1}));
    if (auto opened =
            calls.call("openat", SYS_openat,
                       {static_cast<std::uint64_t>(AT_FDCWD), path, O_RDONLY | O_CLOEXEC}))
      return opened;
  }
  const unique_fd for_reading(open(path_.c_str(), O_RDONLY | O_CLOEXEC));
  if (!for_reading) return errno_error("can't open the shared cache");
  return give_descriptor(thread.info.pid, calls, thread.space->memory, for_reading.get());
}

result<std::uint64_t> shared_cache::map_code(traced_thread& thread, injector& calls) const {
  const std::uint64_t descriptor = BTS_TRY(open_in(thread, calls));
  const auto mapped = calls.call("mmap", SYS_mmap,
                                 {range().start, range().size(), PROT_READ | PROT_EXEC,
                                  MAP_SHARED | MAP_FIXED_NOREPLACE, descriptor, 0});
  if (!mapped) {
    BTS_TRY(calls.call("close", SYS_close, {descriptor}));
    return mapped.error();
  }
  calls.use({memory_.address(index_ + table_bytes)});
  return descriptor;
}

void shared_cache::queue_tables(injector& calls, std::uint64_t descriptor) const {
  calls.queue("mmap", SYS_mmap,
              {memory_.base, blank_table_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED,
               descriptor, range().size()});
  calls.queue_close(descriptor);
}

void shared_cache::prepare_tables(const target_lookup& lookup) {
  if (std::exchange(has_tables_, true)) return;
  auto* tables = reinterpret_cast<std::uint64_t*>(memory_.data(return_table));
  lookup.fill_tables(std::span<std::uint64_t, 2 * table_slots>(tables, 2 * table_slots), memory_);
}

std::span<const std::uint8_t> shared_cache::blank_tables() const {
  return {memory_.data(return_table), blank_table_bytes};
}

shared_image* shared_cache::image_of(pid_t tid, const code_area& area) {
  if (checked_.size() > 2 * checked_after_sweep_) {
    std::erase_if(checked_, [](const auto& known) { return known.first.expired(); });
    checked_after_sweep_ = checked_.size();
  }
  if (known_image_of(area) == nullptr) checked_[area.mapping] = check_file(tid, area);
  return known_image_of(area);
}

shared_image* shared_cache::known_image_of(const code_area& area) const {
  const auto known = checked_.find(area.mapping);
  shared_image* image = known != checked_.end() ? known->second : nullptr;
  return image != nullptr && image->what() == shared_image::identify(area) && !image->is_entangled
             ? image
             : nullptr;
}

shared_image* shared_cache::check_file(pid_t tid, const code_area& area) {
  const unique_fd file = open_mapped_file(tid, area.mapping->path, area.file);
  if (!file || version_of(file.get()) != area.version) return nullptr;
  const shared_image::identity what = shared_image::identify(area);
  const auto known = newest_images_.find(what);
  if (known != newest_images_.end() && known->second->matches(file.get())) return known->second;
  if (is_full()) return nullptr;
  const auto number = static_cast<std::uint32_t>(images_.size() + 1);
  return newest_images_[what] = &images_.emplace_back(number, what);
}

}  // namespace bts::translate
