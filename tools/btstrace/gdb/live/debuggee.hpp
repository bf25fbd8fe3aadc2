// SPDX-License-Identifier: MIT
// The processes and threads that are being debugged.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include <bts/session.hpp>

#include "breakpoint_table.hpp"
#include "gdb/inferior.hpp"
#include "gdb/recording.hpp"
#include "gdb/thread_storage.hpp"

namespace bts::gdb {

struct process {
  pid_t pid = 0;
  std::shared_ptr<session> tracer;                // Shared with the processes that it forks.
  std::shared_ptr<breakpoint_table> breakpoints;  // Shared with a vforked child.
  thread_storage storage;
  bool attached = false;
  bool needs_sigcont = false;    // It was stopped by a signal when we attached.
  bool has_stale_quit = false;   // It got a SIGQUIT that was typed at GDB's prompt.
  pid_t unannounced_parent = 0;  // Set until GDB has been told of the fork that made it.
};

// GDB's view of a thread and the library's differ while a report waits its turn: the thread is
// `resumed` but not `running`.
struct thread {
  process* owner = nullptr;
  pid_t tid = 0;
  thread_id id{};

  bool running = false;
  std::optional<resume_action> resumed;
  std::optional<stop_report> pending;
  std::optional<stop_report> last_report;  // Why it is stopped, for as long as it is.
  std::optional<int> stop_wanted;          // The signal to show for a stop that GDB has asked for.
  int signal_to_deliver = 0;
  bool waits_for_vfork = false;

  std::optional<recording> recorded;
  // GDB hears of a new thread only at the next stop, and asks for its recording then. By starting
  // that at the thread's birth, nothing is lost.
  bool record_from_start = false;

  [[nodiscard]] session& tracer() const { return *owner->tracer; }
  // Both need the thread stopped.
  [[nodiscard]] result<register_file> load_registers() const;
  [[nodiscard]] std::optional<std::uint64_t> pc() const;
  // Whether it has ended unreported, as a main thread does that leaves before the others.
  [[nodiscard]] bool is_zombie() const;
  [[nodiscard]] bool can_stop() const { return running && !waits_for_vfork && !is_zombie(); }
};

// Pointers and references to a thread or a process last until it is removed.
class debuggee {
 public:
  // Takes in the stopped threads of a new session.
  process& adopt(session started, bool attached);
  thread& add_thread(process& owner, pid_t tid);
  thread& add_child(const process& parent, pid_t pid, bool shares_memory);
  // Leaves the thread that called exec, under the id of the process.
  thread& replace_program(process& owner, pid_t former_tid);
  void remove_thread(pid_t tid);
  void remove_process(pid_t pid);

  process* find_process(pid_t pid);
  thread* find_thread(pid_t tid);
  std::vector<thread*> threads(thread_pattern pattern = {});
  std::vector<pid_t> pids() const;
  // Whose wait status this is, if anybody's.
  std::shared_ptr<session> session_of(pid_t tid);

 private:
  std::map<pid_t, process> processes_;
  std::map<pid_t, thread> threads_;
};

}  // namespace bts::gdb
