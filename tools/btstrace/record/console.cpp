// SPDX-License-Identifier: MIT
#include "record/console.hpp"

#include <unistd.h>

#include <cstdio>
#include <utility>

#include <fmt/core.h>

#include "messages.hpp"

namespace bts::tool {
namespace {

constexpr std::chrono::milliseconds progress_interval(250);

std::string describe_bytes(std::uint64_t count) {
  if (count < 1024) return fmt::format("{} bytes", count);
  double amount = static_cast<double>(count) / 1024;
  const char* prefix = "KMGTPE";
  for (; amount >= 1024; amount /= 1024) ++prefix;
  return fmt::format("{:.1f} {}iB", amount, *prefix);
}

}  // namespace

std::string describe_amount(std::uint64_t records, std::uint64_t bytes) {
  return fmt::format("{} record{} ({})", records, records == 1 ? "" : "s", describe_bytes(bytes));
}

bool console::is_background_job() const {
  const pid_t foreground = tcgetpgrp(STDERR_FILENO);
  return foreground > 0 && foreground != job_;
}

void console::inform(std::string_view text) {
  if (quiet_) return;
  erase_progress();
  say(text);
}

void console::warning(std::string_view text) {
  erase_progress();
  warn(text);
}

void console::start_progress() {
  if (!quiet_ && isatty(STDERR_FILENO) != 0)
    next_progress_ = steady_clock::now() + progress_interval;
}

void console::update_progress(std::uint64_t records, std::uint64_t bytes) {
  const moment now = steady_clock::now();
  if (now < next_progress_) return;
  next_progress_ = now + progress_interval;
  if (is_background_job()) return;
  std::fprintf(stderr, "\rbtstrace: %s so far\x1b[K", describe_amount(records, bytes).c_str());
  progress_shown_ = true;
}

void console::erase_progress() {
  if (std::exchange(progress_shown_, false) && !is_background_job()) std::fputs("\r\x1b[K", stderr);
}

}  // namespace bts::tool
