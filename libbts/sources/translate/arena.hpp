// SPDX-License-Identifier: MIT
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "sources/translate/layout.hpp"
#include "sources/translate/shared_memory.hpp"

namespace bts::translate {

class shared_cache;

// The most code that a shared cache holds.
inline constexpr std::uint64_t most_shared_bytes = 256 << 20;

// Something of the arena's, as both sides see it.
template <typename T>
struct shared {
  std::uint64_t address = 0;  // In the program.
  T* data = nullptr;          // In the tracer.
};

// The buffer of a thread that has outgrown the one in its slot.
//
// A thread stops each time that it reaches the end of its buffer, so that should be long; but a
// long buffer pushes the program's data out of the processor's caches. So a track is a short one,
// mapped several times in a row. The thread runs through the same memory again and again, and
// stops only at the end of the last mapping.
struct track {
  shared<raw_record> records;
  std::uint64_t capacity = 0;  // In records, of one mapping.
  std::uint32_t mappings = 1;
  std::uint32_t most_mappings = 1;
};

// The translator's memory in one address space; see layout.hpp. Neither the program's children nor
// its core files get it. Where the program has a limit on its address space, the arena keeps to a
// sixteenth of that, and a slot for each thread.
//
// A function that takes a thread injects system calls into it.
class arena {
 public:
  static result<std::unique_ptr<arena>> create(traced_thread& thread);
  void unmap(traced_thread& thread) const;

  // All that is mapped, and all that may come to be.
  [[nodiscard]] address_range range() const { return {start_, end_}; }
  [[nodiscard]] address_range reserved_range() const { return {start_, base_ + total_bytes_}; }
  // What the program can execute.
  [[nodiscard]] address_range code_range() const { return {start_, address(cache_end_)}; }

  [[nodiscard]] cache_view view() const { return {fixed_part_.data(), base_}; }
  [[nodiscard]] std::uint64_t address(offset at) const { return view().address(at); }
  [[nodiscard]] offset offset_of(std::uint64_t address) const {
    return static_cast<offset>(address - base_);
  }
  [[nodiscard]] std::uint8_t* data(offset at) const { return view().data(at); }
  [[nodiscard]] offset cache_end() const { return cache_end_; }
  // Null if it was made without.
  [[nodiscard]] shared_cache* shared_code() const { return shared_code_.get(); }

  // Whether each slot has call_stamps before it, and so whether calls are timed.
  [[nodiscard]] bool has_stamps() const { return has_stamps_; }
  result<shared<thread_slot>> take_slot(traced_thread& thread);
  void return_slot(shared<thread_slot> slot);

  // Null if there is no room for one. All tracks of an arena are asked for with the same sizes.
  track* take_track(traced_thread& thread, std::uint64_t capacity, std::uint32_t most_mappings);
  // Adds a mapping, if it can.
  static void lengthen(traced_thread& thread, track& short_track);
  [[nodiscard]] std::size_t tracks_in_use() const { return tracks_.size() - free_tracks_.size(); }
  void return_track(track& unused) { free_tracks_.push_back(&unused); }

  // Sets slots aside for threads to come, if `future` would not let us add them then.
  void prepare_for(traced_thread& thread, const syscall_policy& future);

  // Whether it has more than its share of this much address space.
  [[nodiscard]] bool exceeds_share_of(std::uint64_t limit) const;
  // Gives up the tracks, which must all have been returned, the shared cache, and the end of the
  // code cache, which must be flushed afterwards.
  void shrink_to_share_of(traced_thread& thread, std::uint64_t limit);

  arena(shared_view fixed_part, std::uint64_t base, std::uint64_t total_bytes,
        std::shared_ptr<shared_cache> shared_code, bool has_stamps);

 private:
  // Leaves nothing behind if it fails.
  static result<std::unique_ptr<arena>> create_sharing(traced_thread& thread,
                                                       const sharing_request& wanted,
                                                       std::shared_ptr<shared_cache> shared_code);
  result<shared<std::uint8_t>> extend(injector& calls, std::uint64_t writable_bytes,
                                      std::uint64_t reserved_bytes);
  result<void> add_slot(injector& calls);
  [[nodiscard]] std::uint64_t slot_bytes() const;
  [[nodiscard]] std::uint64_t track_bytes() const;

  std::shared_ptr<shared_cache> shared_code_;
  std::uint64_t start_;  // Below the base while the shared cache is mapped.
  std::uint64_t base_;
  std::uint64_t end_;
  std::uint64_t total_bytes_;
  shared_view fixed_part_;
  shared_view last_page_;  // A guard page, from which the next part is stretched.
  offset cache_end_;
  std::vector<shared_view> added_parts_;
  std::vector<address_range> holes_;  // What was given up, and may be the program's by now.

  bool has_stamps_;
  std::size_t slot_count_ = 0;
  std::vector<shared<thread_slot>> free_slots_;
  std::deque<track> tracks_;
  std::vector<track*> free_tracks_;
};

}  // namespace bts::translate
