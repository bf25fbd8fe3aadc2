// SPDX-License-Identifier: MIT
// The options of `record` that set triggers, and what it says of them.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include <bts/trigger_set.hpp>

#include "options.hpp"
#include "record/console.hpp"

namespace bts::tool {

class trigger_options {
 public:
  void declare(option_list& options);
  // What is wrong with them, for a trace that goes to `path`; empty if nothing is.
  [[nodiscard]] std::string find_misuse(const std::string& path) const;
  [[nodiscard]] std::uint64_t most_snapshots() const {
    return most_.value_or(trigger_set::default_most_firings);
  }

  result<void> arm(session& traced);
  // Warns of each location that has matched nothing.
  void report_unmatched(console& messages, bool may_match_later);

 private:
  trigger_set triggers_;
  bool has_location_ = false;
  std::optional<std::chrono::nanoseconds> limit_;
  std::optional<std::uint64_t> most_;
};

}  // namespace bts::tool
