// SPDX-License-Identifier: MIT
// What the stub debugs: running processes (live/), or a trace file (saved/). Nothing here knows the
// protocol's syntax, and signals have Linux's numbers.
#pragma once

#include <sys/types.h>

#include <bitset>
#include <csignal>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <bts/error.hpp>
#include <bts/symbols.hpp>

#include "gdb/protocol/redirection.hpp"
#include "gdb/protocol/request.hpp"
#include "gdb/recording.hpp"
#include "support/unique_fd.hpp"
#include "x86/register_file.hpp"

namespace bts::gdb {

// As the dynamic linker's list of libraries has it.
struct shared_library {
  std::string path;
  std::uint64_t link_map = 0;  // The address of its entry in that list.
  std::uint64_t load_bias = 0;
  std::uint64_t dynamic_section = 0;
};

struct thread_ref {
  pid_t pid = 0;
  pid_t tid = 0;
  bool is_zombie = false;  // A main thread that has ended before the others.
};

// Why a thread has stopped, or that it is gone: something to tell GDB.
struct stop_report {
  enum class type {
    signal,
    stopped,  // Because GDB asked; it is shown `signal`, which the program never had.
    stepped,
    breakpoint,
    watchpoint,
    call_entered,
    call_returned,
    thread_created,
    thread_exited,
    forked,
    vforked,
    vfork_done,
    executed,
    process_exited,
    nothing_runs,
    history_ends,  // A saved trace goes no further.
  };
  type kind = type::stopped;
  pid_t pid = 0;
  pid_t tid = 0;
  int signal = 0;
  std::uint64_t address = 0;                // Of a breakpoint or watchpoint.
  point_type point = point_type::software;  // Which kind GDB has inserted there.
  std::string program;                      // The one that was executed.
  int call_number = 0;
  pid_t child = 0;
  int wait_status = 0;
  std::uint64_t order = 0;  // Older reports are given first, so that no thread starves.
};

using signal_set = std::bitset<NSIG>;

// What the connected GDB has asked for.
struct run_policy {
  bool non_stop = false;
  bool report_forks = false;  // Otherwise children are let go.
  bool report_execs = false;
  bool report_threads = false;
  bool report_nothing_runs = false;
  signal_set passed;  // Given to the program unreported.
  signal_set kept_at_detach = ~signal_set(1U << SIGINT | 1U << SIGTRAP);
};

struct launch_request {
  // An empty program name stands for the last one; so do its arguments, if none are given.
  std::vector<std::string> arguments;
  // Changes to the tool's own environment. A variable without a value is removed.
  std::map<std::string, std::optional<std::string>> variables;
  std::vector<redirection> redirections;
  std::string directory;  // Empty for the tool's own.
  bool randomizes_addresses = false;
};

// The half of an inferior that starts, runs and leaves processes.
class execution {
 public:
  virtual ~execution() = default;

  virtual run_policy& policy() = 0;
  // Fails while threads run.
  virtual result<void> set_non_stop(bool on) = 0;

  // Both leave the process stopped, and return the report of its first thread.
  virtual result<stop_report> launch(launch_request wanted) = 0;
  virtual result<stop_report> attach(pid_t pid) = 0;
  [[nodiscard]] virtual bool was_attached(pid_t pid) = 0;
  // GDB hears no more of the process, even if it had ended unreported.
  virtual result<void> detach(pid_t pid) = 0;
  virtual result<void> kill(pid_t pid) = 0;
  [[nodiscard]] virtual std::vector<pid_t> processes() = 0;
  // Leaves everything stopped and free of breakpoints, for the next connection.
  virtual void disconnect() = 0;

  // Each thread takes the first action that names it.
  virtual void resume(std::span<const resume_action> actions) = 0;
  // Ctrl-C: some thread will report SIGINT, now or when it is next resumed.
  virtual void interrupt() = 0;
  // Serves running threads for a bounded time. Call it after each SIGCHLD, and again for as long as
  // it returns true.
  virtual bool collect() = 0;

  // The next thing to tell GDB. In all-stop mode, every thread is stopped if there is one.
  // In non-stop mode, there is no other until this one is acknowledged.
  virtual std::optional<stop_report> take_report() = 0;
  virtual void acknowledge() = 0;
  // In all-stop mode: the report of a thread that stopped together with the one that was reported.
  virtual std::optional<stop_report> take_report_of(pid_t tid) = 0;
  // For a GDB that has just connected. In all-stop mode it needs one report, unless no thread is
  // left; in non-stop mode, every stopped thread has to report again.
  virtual std::optional<stop_report> current_report() = 0;
  virtual void repeat_reports() = 0;
};

// Threads, and what can be seen of them. A `tid` must come from threads() or find_thread(), with no
// call to control() since.
class inferior {
 public:
  virtual ~inferior() = default;

  virtual execution& control() = 0;

  // Those that GDB is to list, oldest first.
  virtual std::vector<thread_ref> threads(thread_pattern pattern) = 0;
  // Also finds a zombie, and a forked child of which GDB has not been told yet.
  virtual std::optional<thread_ref> find_thread(pid_t tid) = 0;
  virtual std::string name_of_thread(pid_t tid) = 0;
  // The thread that `pattern` names, or the oldest of several.
  result<thread_ref> named_thread(thread_pattern pattern) {
    if (pattern.tid > 0) {
      if (const auto found = find_thread(pattern.tid)) return *found;
    } else if (const auto all = threads(pattern); !all.empty()) {
      return all.front();
    }
    return error{error_code::not_found, "no such thread"};
  }
  // The same, but if that thread has ended, another through which its process can be reached.
  result<thread_ref> thread_in_process(thread_pattern pattern) {
    if (auto named = named_thread(pattern); named && !named->is_zombie) return named;
    if (auto other = named_thread({.pid = pattern.pid})) return other;
    return error{error_code::not_found, "no such process"};
  }

  // The layout is known even while the thread runs; the values then fail with not_stopped.
  virtual const register_layout& layout(pid_t tid) = 0;
  virtual result<register_file> load_registers(pid_t tid) = 0;
  virtual result<void> store_registers(pid_t tid, const register_file& changed) = 0;
  virtual result<siginfo_t> signal_info(pid_t tid) = 0;
  virtual result<void> set_signal_info(pid_t tid, const siginfo_t& info) = 0;

  // These concern the process of `tid`.

  // Returns how many bytes could be read, and fails if that is none.
  virtual result<std::size_t> read_memory(pid_t tid, std::uint64_t address,
                                          std::span<std::uint8_t> out) = 0;
  virtual result<void> write_memory(pid_t tid, std::uint64_t address,
                                    std::span<const std::uint8_t> data) = 0;
  virtual result<std::string> auxiliary_vector(pid_t tid) = 0;
  virtual result<std::string> program_path(pid_t tid) = 0;
  // Null if GDB is to read the list from memory.
  [[nodiscard]] virtual const std::vector<shared_library>* libraries() const = 0;

  // Breakpoints and watchpoints, in the process that `where` names.
  virtual result<void> change_point(thread_pattern where, const request::change_point& point) = 0;
  // The same for the system calls to stop at.
  virtual result<void> catch_calls(thread_pattern where, const request::catch_calls& wanted) = 0;

  // Thread-local variables are found through symbols that GDB looks up for us. Takes its answer,
  // and returns the name to ask for next, or nothing.
  virtual std::string_view learn_symbol(pid_t tid, const request::symbol& answer) = 0;
  virtual result<std::uint64_t> thread_local_address(pid_t tid, std::uint64_t link_map,
                                                     std::uint64_t offset) = 0;

  // The branch history.

  virtual const trace& trace_of(pid_t tid) = 0;
  [[nodiscard]] virtual symbol_options symbol_sources() const = 0;
  virtual thread_info traced_thread(pid_t tid) = 0;
  // Null unless GDB has started one.
  virtual recording* find_recording(pid_t tid) = 0;
  virtual void start_recording(pid_t tid, std::uint64_t buffer_size) = 0;
  virtual void stop_recording(pid_t tid) = 0;

  // Files, for reading only, as process `viewer` sees them; as the tool does, if that is 0. An
  // error carries its errno.
  virtual result<unique_fd> open_file(pid_t viewer, const std::string& path) = 0;
  virtual result<std::string> link_target(const std::string& path) = 0;
};

}  // namespace bts::gdb
