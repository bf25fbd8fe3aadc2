// SPDX-License-Identifier: MIT
// The inside of a resolver, which the analyses use directly.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include <bts/resolver.hpp>

#include "analysis/flat_map.hpp"
#include "maps/code_timeline.hpp"
#include "symbols/module_set.hpp"

namespace bts {

struct branch_shape {
  branch_kind kind = branch_kind::unknown;
  std::uint8_t length = 0;  // 0 if the code can't be had.
};

// Every place is one of these.
struct known_place : place {
  std::size_t number = 0;  // A resolver numbers its places from 0.
  code_module* owner = nullptr;
  bool is_saved = false;       // Its bytes come from the trace.
  bool saves_context = false;  // It lies in setjmp or one of its kin.
  mutable std::optional<branch_shape> shape;
  mutable const std::vector<source_frame>* source_frames =
      nullptr;  // The module's, once asked for.
};

inline const known_place& known(const place& where) {
  return static_cast<const known_place&>(where);
}

// The same for a piece of code wherever, and in whichever process, its file was mapped.
struct file_location {
  const module_info* module = nullptr;
  std::uint64_t offset = 0;
  bool operator==(const file_location&) const = default;
};

class resolver::implementation {
 public:
  struct recent_place {
    std::uint64_t address = 0;
    sequence_range valid;
    const known_place* where = nullptr;
    thread_id thread{};
  };

  implementation(const trace& source, symbol_options options);
  implementation(const trace& source, const implementation& other);

  [[nodiscard]] const trace& source() const { return source_; }
  [[nodiscard]] const std::vector<std::string>& warnings() const {
    return modules_->finder().warnings();
  }
  module_set& modules() { return *modules_; }
  [[nodiscard]] std::size_t place_count() const { return places_.size(); }
  const code_timeline& timeline(thread_id thread) { return view_of(thread).timeline; }

  // `state` must have a mapping.
  code_module& module_of(thread_id thread, const code_state& state);
  // The bytes from `address` on for which `state` holds; empty if they can't be had.
  std::span<const std::uint8_t> code(thread_id thread, const code_state& state,
                                     std::uint64_t address);
  recent_place intern(thread_id thread, sequence_number sequence, std::uint64_t address,
                      code_state state);

  // Makes no place, unlike locate(). Gives nothing unless the bytes from `first` to `last` come
  // from one mapping of a file that was found. `valid` is narrowed as by resolve().
  std::optional<file_location> position_in_file(thread_id thread, sequence_number sequence,
                                                std::uint64_t first, std::uint64_t last,
                                                sequence_range& valid);

  const known_place& locate(thread_id thread, sequence_number sequence, std::uint64_t address) {
    return *look_up(thread, sequence, address).where;
  }

  // `valid` is narrowed to the records that would resolve alike.
  resolved_branch resolve(thread_id thread, sequence_number sequence, const branch& taken,
                          sequence_range& valid) {
    const recent_place from = look_up(thread, sequence, taken.from);
    recent_place to = look_up(thread, sequence, taken.to);
    if (to.valid.total - 1 > sequence) [[likely]]
      --to.valid.total;
    else
      to = look_up_target(thread, sequence, taken.to);
    valid = overlap(valid, overlap(from.valid, to.valid));
    const branch_kind kind =
        taken.kind != branch_kind::unknown ? taken.kind : shape(thread, sequence, *from.where).kind;
    return {sequence, from.where, to.where, kind};
  }

  resolved_branch resolve(thread_id thread, sequence_number sequence, const branch& taken) {
    sequence_range valid = all_time;
    return resolve(thread, sequence, taken, valid);
  }

  branch_shape shape(thread_id thread, sequence_number sequence, const place& where) {
    return known(where).shape ? *known(where).shape : decode_shape(thread, sequence, known(where));
  }

 private:
  using thread_map = std::unordered_map<thread_id, thread_info>;
  struct thread_view {
    code_timeline timeline;
    jit_names* jit = nullptr;
    std::map<std::pair<std::uint64_t, std::uint64_t>, std::vector<sequence_number>> jit_versions;
  };
  struct place_key {
    std::uint64_t address;
    const code_mapping* mapping;
    const code_copy* copy;
    const function_info* jit_name;
    bool ambiguous;
    bool operator==(const place_key&) const = default;
    [[nodiscard]] std::uint64_t hash() const {
      return mix_words(address, word_of(mapping), word_of(copy));
    }
  };
  static constexpr std::size_t recent_places = 1 << 14;

  // Twice for every branch of a walk. In a large unit, GCC would run out of its inlining budget.
  [[gnu::always_inline]] const recent_place& look_up(thread_id thread, sequence_number sequence,
                                                     std::uint64_t address) {
    recent_place& slot = recent_[(address ^ address >> 14) % recent_places];
    if (slot.address != address || slot.thread != thread || !contains(slot.valid, sequence))
        [[unlikely]]
      slot = look_up_slowly(thread, sequence, address);
    return slot;
  }
  recent_place look_up_slowly(thread_id thread, sequence_number sequence, std::uint64_t address);
  recent_place look_up_target(thread_id thread, sequence_number sequence, std::uint64_t address);
  branch_shape decode_shape(thread_id thread, sequence_number sequence, const known_place& where);
  static std::shared_ptr<const thread_map> list_threads(const trace& source);
  thread_view& view_of(thread_id thread);
  bytes saved_bytes(thread_id thread, sequence_number sequence, std::uint64_t start,
                    std::uint64_t size, sequence_range& valid);
  const std::vector<sequence_number>& versions_of(thread_id thread, std::uint64_t start,
                                                  std::uint64_t size);
  function_info* find_jit_name(thread_id thread, sequence_number sequence, std::uint64_t address,
                               code_state& state);

  const trace& source_;
  std::shared_ptr<module_set> modules_;
  std::shared_ptr<const thread_map> threads_;
  std::unordered_map<thread_id, thread_view> views_;
  std::unordered_map<const code_mapping*, code_module*> module_of_mapping_;
  std::deque<known_place> places_;
  flat_map<place_key, const known_place*> place_index_;
  std::vector<recent_place> recent_;
};

}  // namespace bts
