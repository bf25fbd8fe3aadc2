// SPDX-License-Identifier: MIT
// What a thread's ring holds: branches, schedule records and gaps.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include <bts/export.h>

namespace bts {

// A record's position in its thread since tracing began. The first is 0.
using sequence_number = std::uint64_t;

// The module's sources report `unknown`; the code at `from` tells the kind.
enum class branch_kind : std::uint8_t {
  unknown,
  conditional,  // Loop instructions too.
  jump,
  indirect_jump,
  call,
  indirect_call,
  ret,
};

// One taken user-mode branch: the address of its first byte, and its target.
struct branch {
  std::uint64_t from = 0;
  std::uint64_t to = 0;
  branch_kind kind = branch_kind::unknown;
  friend bool operator==(const branch&, const branch&) = default;
};

// The thread got a CPU, or left one.
struct schedule {
  std::uint64_t time_ns = 0;  // CLOCK_MONOTONIC.
  bool arrives = false;
  bool exact_place = true;  // If false, it happened here or among the branches before.
  friend bool operator==(const schedule&, const schedule&) = default;
};

enum class gap_reason : std::uint8_t {
  unknown,
  overwritten,           // The ring wrapped after the history was taken.
  restartable_sequence,  // One ran unrecorded.
  corrupted,             // The program wrote over its own ring.
  source_lost,           // The source could not record for a while, or from here on.
  untraceable,           // The thread moved in a way that the source could not follow.
  damaged_file,          // The part of the file that held this record is missing.
  schedule_lost,         // Schedule records only were lost; the branches are whole.
};

// Something is missing here: continuity does not hold across it.
struct gap {
  gap_reason reason = gap_reason::unknown;
  friend bool operator==(const gap&, const gap&) = default;
};

enum class record_type : std::uint8_t { gap, branch, arrives, departs };

// One of branch, schedule and gap. Trivially copyable.
class record {
 public:
  record() = default;
  constexpr record(const branch& taken)
      : first_(taken.from), second_(taken.to), tag_(tag(record_type::branch, taken.kind)) {}
  constexpr record(const schedule& change)
      : first_(change.time_ns),
        tag_(tag(change.arrives ? record_type::arrives : record_type::departs,
                 change.exact_place)) {}
  constexpr record(const gap& missing) : tag_(tag(record_type::gap, missing.reason)) {}

  [[nodiscard]] constexpr record_type type() const { return static_cast<record_type>(tag_ & 0xff); }
  [[nodiscard]] constexpr bool is_branch() const { return type() == record_type::branch; }

  [[nodiscard]] constexpr std::optional<branch> as_branch() const {
    if (!is_branch()) return std::nullopt;
    return branch{first_, second_, static_cast<branch_kind>(detail())};
  }
  [[nodiscard]] constexpr std::optional<schedule> as_schedule() const {
    if (type() != record_type::arrives && type() != record_type::departs) return std::nullopt;
    return schedule{first_, type() == record_type::arrives, detail() != 0};
  }
  [[nodiscard]] constexpr std::optional<gap> as_gap() const {
    if (type() != record_type::gap) return std::nullopt;
    return gap{static_cast<gap_reason>(detail())};
  }

  // Shorthands for loops that have checked is_branch().
  [[nodiscard]] constexpr std::uint64_t from() const { return first_; }
  [[nodiscard]] constexpr std::uint64_t to() const { return second_; }
  [[nodiscard]] constexpr branch_kind kind() const { return static_cast<branch_kind>(detail()); }

  friend bool operator==(const record&, const record&) = default;

 private:
  template <typename Detail>
  static constexpr std::uint64_t tag(record_type type, Detail detail) {
    return static_cast<std::uint64_t>(type) | static_cast<std::uint64_t>(detail) << 8;
  }
  [[nodiscard]] constexpr std::uint8_t detail() const {
    return static_cast<std::uint8_t>(tag_ >> 8);
  }

  std::uint64_t first_ = 0;
  std::uint64_t second_ = 0;
  std::uint64_t tag_ = 0;
};

// The enumerator's name; "return" for branch_kind::ret.
BTS_API std::string_view name(branch_kind kind);
BTS_API std::string_view name(gap_reason reason);
BTS_API std::string_view name(record_type type);

}  // namespace bts
