// SPDX-License-Identifier: MIT
// What /proc says about a thread.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <bts/error.hpp>

#include "support/address_range.hpp"
#include "support/unique_fd.hpp"

namespace bts {

std::string proc_path(pid_t tid, std::string_view file);
result<std::string> read_whole_file(const std::string& path);
// The strings of a file such as cmdline or environ; none if it can't be read.
std::vector<std::string> read_proc_strings(const std::string& path);
// Empty if it can't be read.
std::string read_link(const std::string& path);
// The entries whose names are numbers.
std::vector<int> numbered_entries(const std::string& folder);

// /proc/TID/status. Every field of a thread that is gone is empty, or 0.
class proc_status {
 public:
  explicit proc_status(pid_t tid);
  [[nodiscard]] bool exists() const { return !text_.empty(); }
  [[nodiscard]] std::string_view text(std::string_view field) const;
  [[nodiscard]] std::uint64_t number(std::string_view field, int base = 10) const;
  [[nodiscard]] std::uint64_t context_switches() const;

 private:
  std::string text_;
};

// The letter that ps shows: 't' in a tracing stop, 'Z' for a zombie. 'X' if the thread is gone.
char scheduler_state(pid_t tid);
// The number of the processor on which the thread last ran.
int last_processor(pid_t tid);
bool is_zombie(pid_t tid);
// The id that the thread knows itself by, which in a container is not ours. 0 if it is gone.
pid_t innermost_id(pid_t tid);
// Of a process; 0 if it is gone.
std::size_t thread_count(pid_t pid);
// io_uring's and vhost's workers are listed as threads but never run the program's code.
bool is_kernel_worker(pid_t tid);
std::string thread_name(pid_t tid);

// Where a thread is that is not on a CPU.
struct blocked_state {
  bool is_in_call = false;
  std::uint64_t stack_pointer = 0;
  std::uint64_t pc = 0;
  int number = 0;  // Of the system call.
  std::array<std::uint64_t, 6> arguments{};
  friend bool operator==(const blocked_state&, const blocked_state&) = default;
};
// Nothing if it runs, or is gone.
std::optional<blocked_state> find_blocked_state(pid_t tid);

struct cpu_usage {
  std::uint64_t time_ns = 0;
  std::uint64_t context_switches = 0;
};
result<cpu_usage> read_cpu_usage(pid_t tid);

struct file_identity {
  dev_t device = 0;
  std::uint64_t inode = 0;  // 0 for anonymous memory.
  friend auto operator<=>(const file_identity&, const file_identity&) = default;
};

struct maps_entry {
  address_range range;
  bool readable = false;
  bool writable = false;
  bool executable = false;
  bool shared = false;
  file_position offset{};  // Of its start.
  file_identity file;
  std::string path;  // Of executable entries only.

  [[nodiscard]] file_position position_of(std::uint64_t address) const {
    return file_position{bytes_before(offset) + (address - range.start)};
  }
  [[nodiscard]] std::uint64_t address_of(file_position position) const {
    return range.start + (bytes_before(position) - bytes_before(offset));
  }
};

// /proc/PID/maps, kept open: a process that makes itself not dumpable can't be opened anew.
class maps_reader {
 public:
  result<std::vector<maps_entry>> read(pid_t tid);
  // The executable entries that overlap a range, with no paths, at a cost that does not grow with
  // the rest. Returns nothing before the first read(), and on kernels before 6.11.
  [[nodiscard]] std::optional<std::vector<maps_entry>> query_code(address_range range) const;

 private:
  unique_fd file_;
};

inline result<std::vector<maps_entry>> read_maps(pid_t tid) {
  return maps_reader().read(tid);
}

}  // namespace bts
