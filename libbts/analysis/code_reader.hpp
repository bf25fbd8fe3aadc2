// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "analysis/resolver_state.hpp"

namespace bts {

enum class fetch_status : std::uint8_t {
  decoded,
  unmapped,
  unavailable,  // Code was there, but neither the trace nor a file has its bytes.
  invalid,
};

struct fetched_instruction {
  fetch_status status = fetch_status::decoded;
  std::uint8_t length = 0;
  branch_kind kind = branch_kind::unknown;  // If it is no branch.
  bool can_fall_through = false;
  bool is_far = false;                  // A branch that may change between 32-bit and 64-bit code.
  std::optional<std::uint64_t> target;  // Of a direct branch.
};

// Decodes the code that one record saw, and notes how long what it has read stays the same.
class code_reader {
 public:
  code_reader(resolver::implementation& code, thread_id thread, sequence_number sequence)
      : code_(code), thread_(thread), sequence_(sequence) {}

  // Takes 64-bit code for 32-bit code, and the other way round.
  void use_other_mode() { other_mode_ = true; }
  fetched_instruction fetch(std::uint64_t address);
  // Notes the instructions from `start` to `end` as read, without decoding them.
  void cover(std::uint64_t start, std::uint64_t end);

  [[nodiscard]] sequence_range valid() const { return valid_; }
  [[nodiscard]] bool ambiguous() const { return ambiguous_; }
  // Differs between readers that were served by different saved copies.
  [[nodiscard]] std::uint64_t version() const { return version_; }

 private:
  void move_to(std::uint64_t address);
  fetched_instruction fetch_across_windows(std::uint64_t address);

  resolver::implementation& code_;
  thread_id thread_;
  sequence_number sequence_;
  code_state state_;
  std::uint64_t window_start_ = 0;
  std::span<const std::uint8_t> window_;
  sequence_range valid_ = all_time;
  bool ambiguous_ = false;
  bool other_mode_ = false;
  std::uint64_t version_ = 0;
};

}  // namespace bts
