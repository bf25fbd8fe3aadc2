// SPDX-License-Identifier: MIT
// What /proc says of a live process or thread.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace bts::tool {

// Empty if it can't be read.
std::string read_proc_file(const std::string& path);
// The strings of /proc/PID/cmdline or /proc/PID/environ.
std::vector<std::string> read_proc_strings(const std::string& path);

// /proc/ID/status at one moment. If the thread is gone, nothing is true of it.
class process_status {
 public:
  explicit process_status(pid_t id);

  [[nodiscard]] bool is_running() const { return field("State").starts_with('R'); }
  [[nodiscard]] bool catches(int signal) const { return in_set("SigCgt", signal); }
  [[nodiscard]] bool ignores(int signal) const { return in_set("SigIgn", signal); }
  [[nodiscard]] bool has_pending(int signal) const { return in_set("ShdPnd", signal); }
  [[nodiscard]] std::optional<uid_t> effective_user() const { return effective_id("Uid"); }
  [[nodiscard]] std::optional<gid_t> effective_group() const { return effective_id("Gid"); }
  // The rest of the line that starts with `name` and a colon.
  [[nodiscard]] std::string field(std::string_view name) const;

 private:
  [[nodiscard]] bool in_set(std::string_view name, int signal) const;
  [[nodiscard]] std::optional<unsigned> effective_id(std::string_view name) const;

  std::string text_;
};

// If the program that `pid` has just executed would have gained privileges, had it not been traced:
// a sentence that says so.
std::optional<std::string> privilege_lost_to_tracing(pid_t pid);

}  // namespace bts::tool
