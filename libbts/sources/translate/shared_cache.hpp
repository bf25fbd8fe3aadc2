// SPDX-License-Identifier: MIT
#pragma once

#include <deque>
#include <map>
#include <memory>

#include "sources/translate/region_store.hpp"
#include "sources/translate/shared_image.hpp"
#include "sources/translate/shared_memory.hpp"

namespace bts::translate {

// The translations of files that have not changed, which all descendants of the first process run.
// A child of fork, and a program that has run before, so find most of their code translated.
//
// It is a memfd that is sealed against every write but through the tracer's one mapping:
//     the table of its landing_index, and the code    mapped just below each arena
//     blank jump and return tables                    mapped privately over each arena's own
//
// No code in it ever dies. A process leaves an image that it changes (see image_bindings), and a
// cache that is full is left to those that have it.
class shared_cache {
 public:
  // The one for a thread's new arena at `base`. Null if the process is to do without.
  static std::shared_ptr<shared_cache> for_process_of(traced_thread& thread, std::uint64_t base);

  shared_cache(unique_fd file, shared_view view, std::uint64_t base);

  // Maps the code, and lets the injector use the call_runner in it. Returns the process's
  // descriptor, for queue_tables() or to be closed.
  result<std::uint64_t> map_code(traced_thread& thread, injector& calls) const;
  void queue_tables(injector& calls, std::uint64_t descriptor) const;
  [[nodiscard]] address_range range() const { return {memory_.address(index_), memory_.base}; }
  [[nodiscard]] offset index() const { return index_; }
  // Before the first process runs.
  void prepare_tables(const target_lookup& lookup);
  [[nodiscard]] std::span<const std::uint8_t> blank_tables() const;

  // Null if the area can't be shared.
  shared_image* image_of(pid_t tid, const code_area& area);
  // The same without a look at the file: only if a parent or a sibling has had that very mapping.
  [[nodiscard]] shared_image* known_image_of(const code_area& area) const;
  region_store& regions() { return regions_; }

 private:
  [[nodiscard]] bool is_full() const;
  [[nodiscard]] bool is_visible_to(pid_t tid) const;
  result<std::uint64_t> open_in(traced_thread& thread, injector& calls) const;
  shared_image* check_file(pid_t tid, const code_area& area);

  unique_fd file_;
  std::string path_;  // By which a process opens it.
  shared_view view_;
  offset index_;
  cache_view memory_;
  region_store regions_;
  bool has_tables_ = false;

  std::deque<shared_image> images_;  // Number 1 is the first.
  std::map<shared_image::identity, shared_image*> newest_images_;
  // The children of fork have their parent's mappings, whose files are checked only once.
  std::map<std::weak_ptr<const code_mapping>, shared_image*, std::owner_less<>> checked_;
  std::size_t checked_after_sweep_ = 0;
};

}  // namespace bts::translate
