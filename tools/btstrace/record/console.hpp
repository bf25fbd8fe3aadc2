// SPDX-License-Identifier: MIT
// What the tool says on standard error.
#pragma once

#include <unistd.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "record/signals.hpp"

namespace bts::tool {

class console {
 public:
  explicit console(bool quiet) : quiet_(quiet) {}

  void inform(std::string_view text);
  void warning(std::string_view text);

  // Progress is one line that overwrites itself, shown only on a terminal.
  void start_progress();
  void update_progress(std::uint64_t records, std::uint64_t bytes);
  void erase_progress();
  [[nodiscard]] moment next_progress() const { return next_progress_; }

 private:
  [[nodiscard]] bool is_background_job() const;

  bool quiet_;
  pid_t job_ = getpgrp();  // The process group that the shell knows, which the tracer may leave.
  bool progress_shown_ = false;
  moment next_progress_ = never;
};

// "65536 records (12.3 KiB)".
std::string describe_amount(std::uint64_t records, std::uint64_t bytes);

}  // namespace bts::tool
