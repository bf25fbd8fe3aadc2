// SPDX-License-Identifier: MIT
#include "record/trigger_options.hpp"

#include <filesystem>

namespace bts::tool {

void trigger_options::declare(option_list& options) {
  const auto add = [this](const std::string& location) {
    has_location_ = true;
    return triggers_.add(location);
  };
  options
      .value("--snapshot-at", "FUNCTION", add,
             "Write NAME.1.bts and so on at each call of it, or at FILE:LINE or an address")
      .repeatable();
  options.duration("--slower-than", limit_, "Only when that call returns after more than T");
  options.size("--max-snapshots", most_, "Write no more than N such snapshots (10)");
}

std::string trigger_options::find_misuse(const std::string& path) const {
  if (!has_location_) return limit_ ? "--slower-than needs --snapshot-at FUNCTION" : "";
  if (most_ == 0) return "--max-snapshots 0 leaves --snapshot-at nothing to write";
  std::error_code unknown;
  if (std::filesystem::is_other(path, unknown))
    return "--snapshot-at needs -o to name a regular file, which " + path + " is not";
  return {};
}

result<void> trigger_options::arm(session& traced) {
  if (limit_) triggers_.only_slower_than(*limit_);
  triggers_.fire_at_most(most_snapshots());
  return triggers_.arm(traced);
}

void trigger_options::report_unmatched(console& messages, bool may_match_later) {
  for (error& missing : triggers_.unmatched()) {
    if (may_match_later) missing.message = "so far, " + missing.message;
    messages.warning("--snapshot-at: " + missing.text());
  }
}

}  // namespace bts::tool
