// SPDX-License-Identifier: MIT
// Follows which code a live process has where.
#pragma once

#include <functional>
#include <map>
#include <set>

#include <bts/event.hpp>

#include "maps/mapped_files.hpp"
#include "process/breakpoints.hpp"
#include "support/proc_files.hpp"

namespace bts {

struct code_area {
  address_range range;
  file_identity file;
  file_version version;            // When it was mapped.
  std::uint64_t displacement = 0;  // Address minus file offset; 0 for anonymous memory.
  bool readable = false;
  bool can_change = false;  // Without a system call that we would see.
  bool may_differ = false;  // From its file, if it has one. Its bytes are then saved.
  bool lost_file = false;   // Since it was mapped; its bytes have been saved.
  std::shared_ptr<const code_mapping> mapping;
};

class code_tracker {
 public:
  using region_map = std::map<std::uint64_t, code_area>;  // By their starts.

  // Which records a copy of code is good for.
  enum class validity {
    from_now,      // No thread can have run these bytes yet.
    since_rescan,  // They changed at some time after the last rescan().
    since_mapped,
  };

  // Where newly found code has come from, which tells whether it may differ from its file.
  enum class origin {
    new_mapping,      // It can't.
    other_memory,     // It was there before it became executable, and could be written.
    running_process,  // We have not seen it come, and must look.
  };

  struct listener {
    // Comes first for new code, before the tracker looks at how the process could write to it. From
    // then on it must be told of each call that touches the range, or opens the file for writing.
    std::function<void(address_range, const file_identity&)> found;
    std::function<void(const std::shared_ptr<const code_mapping>&)> mapped;
    std::function<void(const std::shared_ptr<const code_mapping>&, address_range part)> unmapped;
    std::function<void(const std::shared_ptr<const code_copy>&, validity)> saved;
    // A new mapping is too large to be saved whole.
    std::function<void(address_range rest)> left_unsaved;
    // Whatever was derived from the bytes in the range is out of date.
    std::function<void(address_range)> changed;
  };

  // `observed`: the source calls observe() for all code before it runs, so little else is saved.
  code_tracker(const breakpoint_table& memory, bool observed)
      : memory_(memory), observed_(observed) {}

  void listen(listener callbacks) { listener_ = std::move(callbacks); }
  // Starts from what the parent had at a fork. Says nothing to the listener.
  void inherit(const code_tracker& parent);
  // The tracer's own mapping, which is none of the program's code.
  void exclude(address_range range) { excluded_ = range; }

  // Reads the maps again. Code in `replaced` is new even if it looks the same.
  void refresh(pid_t tid, address_range replaced = {}, origin added_from = origin::new_mapping);
  // The same, where nothing can have changed outside a range.
  void refresh_only(pid_t tid, address_range changed, address_range replaced, origin added_from);
  // The contents of a range were changed in place.
  void rewritten(address_range range);
  // The process can now write to this file, or to any of its code if none is given.
  void distrust(std::optional<file_identity> file);
  // Notes a file that the process has opened for writing.
  void note_descriptor(pid_t tid, int descriptor);

  // `code` is about to run at `address`, in `region`.
  void observe(const code_area& region, std::uint64_t address, std::span<const std::uint8_t> code);
  // Saves what has changed unseen, and code whose file has gone.
  void rescan(pid_t tid, address_range range);

  [[nodiscard]] const region_map& regions() const { return regions_; }
  [[nodiscard]] const code_area* find(std::uint64_t address) const;
  // Reads the maps again before it gives up: the stack and the heap grow without a word.
  const code_area* find_or_refresh(pid_t tid, std::uint64_t address);
  [[nodiscard]] bool overlaps(address_range range) const;
  [[nodiscard]] std::vector<std::shared_ptr<const code_mapping>> mappings() const;
  [[nodiscard]] std::vector<std::shared_ptr<const code_copy>> saved_code() const;

 private:
  void update(pid_t tid, const std::vector<maps_entry>& entries, address_range scope,
              address_range replaced, origin added_from);
  void add(code_area region);
  void save(address_range range, validity valid);
  void save_page(std::uint64_t page, std::span<const std::uint8_t> contents, validity valid);
  void drop_saved(address_range range);

  const breakpoint_table& memory_;
  bool observed_;
  listener listener_;
  maps_reader maps_;
  address_range excluded_;
  region_map regions_;
  std::map<std::uint64_t, std::shared_ptr<const code_copy>> saved_pages_;
  std::set<file_identity> distrusted_files_;
  bool distrusts_all_ = false;
};

}  // namespace bts
