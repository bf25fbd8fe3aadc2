// SPDX-License-Identifier: MIT
// Tracing live processes: launching, attaching, running, and looking at stopped threads.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <bts/error.hpp>
#include <bts/export.h>
#include <bts/process.hpp>
#include <bts/recording.hpp>
#include <bts/trace.hpp>

namespace bts {

struct trigger_plan;

enum class stop_reason {
  signal,       // `signal` is about to be delivered: pass it to resume(), or drop it.
  breakpoint,   // The program counter is the breakpoint's address.
  watchpoint,   // `address` is the watchpoint's; the access has happened.
  stepped,      // One instruction ran, or a signal handler was entered.
  interrupted,  // By interrupt().
  cloned,       // `child` is a new thread, and is stopped too.
  forked,       // `child` is a new process, and is stopped too. It has no breakpoints.
  vforked,      // The same, but it shares memory and breakpoints until vfork_done.
  vfork_done,
  executed,  // Breakpoints and watchpoints are gone. `child` is the thread's former id.
  exited,    // The thread is gone; see `wait_status`. If `tid == pid`, so is the process.
  // See catch_system_calls(). For both, `address` is the call's number.
  system_call_entered,
  system_call_returned,
  triggered,  // Only after trigger_set::arm(). trigger_of() says what has fired.
};

// A stop that is the caller's. Unless it exited, the thread stays stopped until it is resumed.
struct stop {
  stop_reason reason = stop_reason::signal;
  thread_id thread{};
  pid_t pid = 0;
  pid_t tid = 0;
  int signal = 0;
  pid_t child = 0;
  int wait_status = 0;
  std::uint64_t address = 0;
};

struct notification {
  thread_id thread{};
  bool ended = false;  // Said once for each thread. Otherwise it has reached the watermark.
};

// Where a session puts marks; see <bts/time.hpp>.
enum class time_detail {
  sampled,  // At system calls and other stops, and every millisecond of running.
  calls,    // Also at every call and return, which is slower. Not under the module's sources.
};

// Traces a process with all its threads and descendants.
//
// ptrace binds tracees to one thread: make all calls, and read the histories of live threads,
// from the thread that created the session. From any other, a call that needs ptrace fails with
// invalid_argument. Separate sessions are independent.
//
// Calls that take a `tid` or a `pid` fail with not_found if it is no live thread or process of the
// session, and, if they need it stopped, with not_stopped. Any call may fail because a system call
// did: with permission_denied, not_found or busy if the errno says so, and otherwise with `system`.
// A stopped thread shows the program's own registers and memory under every source.
class BTS_API session final : public trace {
 public:
  // Both return with every thread stopped, a launched program at its first instruction. They fail
  // with invalid_argument, limit_exceeded, permission_denied, or unsupported or busy if the source
  // can't trace the target; launch() also with cannot_execute, attach() with not_found.
  static result<session> launch(const command& program, session_options options = {});
  static result<session> attach(pid_t pid, session_options options = {});
  static result<session> launch(const command& program, session_options options, time_detail times);
  static result<session> attach(pid_t pid, session_options options, time_detail times);

  session(session&&) noexcept;
  session& operator=(session&&) noexcept;
  // Kills what was launched, and detaches from what was attached to.
  ~session() override;

  [[nodiscard]] pid_t pid() const;           // The process that was launched or attached to.
  [[nodiscard]] source_kind source() const;  // Of that process, now. Never `automatic`.
  [[nodiscard]] bool finished() const;       // No thread is left to wait for.

  // Waiting. Threads stop for the library's own purposes too, and stand still until they are
  // served. So either wait with waitpid(-1, &status, __WALL) and hand over each status before
  // any other call, or let the session do the waiting.

  //
  // These fail with limit_exceeded when this process is running out of memory or descriptors. Then
  // detach, for which enough is left.

  // Whether a status for `tid` is this session's to handle.
  [[nodiscard]] bool owns(pid_t tid) const;
  // Returns nothing if the stop was the library's own; the thread is then running again.
  result<std::optional<stop>> handle(pid_t tid, int wait_status);
  // Blocks until one of the session's threads has a status, and handles it. Returns nothing also
  // if a signal handler interrupted it, or if it served a thread that did not have to stop: that
  // makes programs start faster under `translate` than with a wait loop of your own. Never reaps
  // another child. not_found if finished().
  result<std::optional<stop>> wait_once();
  // Repeats wait_once() until there is a stop for the caller.
  result<stop> wait();
  // Handles the statuses that are ready, for a bounded time and without blocking, up to the
  // first stop for the caller.
  result<std::optional<stop>> poll();
  // Readable when poll() or take_notifications() has work. It stays the session's. It learns of
  // stops by consuming SIGCHLD: invalid_argument unless the caller has blocked that signal.
  result<int> descriptor();
  // Threads that have reached the watermark or ended since the last call.
  std::vector<notification> take_notifications();

  // Running. `signal` is delivered first, unless it is 0. A thread that stopped at a breakpoint
  // passes it, unless its program counter was changed or the breakpoint removed since. Job control
  // is served inside: after a stop signal, threads count as running until SIGCONT.

  // Both need the thread stopped. invalid_argument unless `signal` is from 0 to 64.
  result<void> resume(pid_t tid, int signal = 0);
  result<void> step(pid_t tid, int signal = 0);
  // Resumes every stopped thread, with no signal.
  result<void> resume_all();
  // Makes a running thread report one stop soon: `interrupted`, or another in its place.
  result<void> interrupt(pid_t tid);
  [[nodiscard]] bool is_stopped(pid_t tid) const;
  // Leaves a process, or all of them, running natively; running threads need not be stopped first.
  // A thread that is stopped for a signal gets that signal unless drop_signal() was called.
  // The records stay readable. permission_denied, with the process still traced, if a breakpoint
  // can't be removed. A process that sleeps in vfork for a traced child stays in the session, and
  // reports no more stops, until that child has called exec, ended or been detached.
  result<void> detach(pid_t pid);
  result<void> detach();
  result<void> drop_signal(pid_t tid);
  // Sends SIGKILL; the threads then report `exited`.
  result<void> kill(pid_t pid);

  // Registers and signal information, of a stopped thread.

  result<registers> get_registers(pid_t tid);
  result<void> set_registers(pid_t tid, const registers& values);
  // The XSAVE area, as in NT_X86_XSTATE; the FXSAVE area on a processor without one.
  result<bytes> get_vector_state(pid_t tid);
  result<void> set_vector_state(pid_t tid, std::span<const std::uint8_t> state);
  result<siginfo_t> get_signal_info(pid_t tid);
  result<void> set_signal_info(pid_t tid, const siginfo_t& info);

  // Memory, breakpoints, watchpoints and caught calls belong to the process of `tid`, which may be
  // running.

  // Returns how many bytes could be read; not_found if none. Breakpoints don't show.
  result<std::size_t> read_memory(pid_t tid, std::uint64_t address, std::span<std::uint8_t> out);
  // not_found if any of it can't be written; the part before that may have been.
  result<void> write_memory(pid_t tid, std::uint64_t address, std::span<const std::uint8_t> data);
  // not_found if the address is not mapped; unsupported if `step` or `translate` has given up on
  // the thread. Adding twice is the same as adding once.
  result<void> add_breakpoint(pid_t tid, std::uint64_t address);
  // not_found if there is none.
  result<void> remove_breakpoint(pid_t tid, std::uint64_t address);
  // Any length and alignment; limit_exceeded if the four debug registers can't cover it, and
  // invalid_argument if it is empty or not all in user space.
  result<void> add_watchpoint(pid_t tid, std::uint64_t address, std::size_t size, watch_kind kind);
  // not_found unless one was added with the same address, size and kind.
  result<void> remove_watchpoint(pid_t tid, std::uint64_t address, std::size_t size,
                                 watch_kind kind);
  // Makes threads stop on the way into and out of each system call whose number is `wanted`; an
  // empty function ends that. It holds across exec, but not for a child. The registers are as
  // ptrace shows them, and may be changed. A call that a stop interrupts is reported once, and one
  // that a signal handler cuts short has no return. Meanwhile every call costs two stops.
  result<void> catch_system_calls(pid_t tid, std::function<bool(int number)> wanted);
  // The code that is mapped now, by address. Empty for an unknown thread.
  [[nodiscard]] std::vector<std::shared_ptr<const code_mapping>> code_mappings(pid_t tid) const;

  // The trace. All of it can be read while threads run and after they have ended.

  [[nodiscard]] std::vector<thread_info> threads() const override;
  [[nodiscard]] history records(thread_id thread) const override;
  [[nodiscard]] std::span<const event> events(thread_id thread) const override;
  // The newest thread that has or had this kernel id.
  [[nodiscard]] std::optional<thread_info> find_thread(pid_t tid) const;
  // not_found for an unknown or forgotten thread.
  [[nodiscard]] result<thread_counters> counters(thread_id thread) const;
  // Call before saving a trace of live threads: brings names, saved code and the sink up to date,
  // and saves their stacks; see <bts/evidence.hpp>. Busy threads stand still until the next wait.
  void checkpoint();
  // Whether to keep the last that threads write to standard output and error, as is the default.
  // Call it before they first run.
  void keep_output(bool wanted);

  // Leaving things out. Call these before any thread first runs.

  // Records only the programs whose path or file name matches one of the patterns, as by fnmatch.
  // That is the path given to exec, or the file that it leads to. Any other program runs natively
  // until it becomes one that matches: its threads are listed, and report their stops, but have no
  // records and take no breakpoints. unsupported under the module's sources.
  result<void> record_only(std::vector<std::string> patterns);
  // Detaches from each new process before it runs, so that another tracer can have it. New threads
  // are still followed.
  void let_children_go();
  // Frees an ended thread's records and events, and drops it from threads(). Ignores any other.
  void forget(thread_id thread);

 private:
  class BTS_LOCAL implementation;
  friend class trigger_set;
  BTS_LOCAL result<void> follow_triggers(trigger_plan plan);
  explicit session(std::unique_ptr<implementation> state);
  std::unique_ptr<implementation> state_;
};

}  // namespace bts
