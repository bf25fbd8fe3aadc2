// SPDX-License-Identifier: MIT
// A thread, its process and its address space, as the sources see them.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include <bts/recording.hpp>

#include "maps/code_tracker.hpp"
#include "process/breakpoints.hpp"
#include "process/injector.hpp"
#include "process/signal_shield.hpp"
#include "process/syscall_effects.hpp"
#include "process/watchpoints.hpp"
#include "sources/finished_syscall.hpp"
#include "sources/tripwires.hpp"

namespace bts {

class thread_clock;
class traced_thread;
namespace translate {
class shared_cache;
}

// What a source keeps for an address space.
class space_extension {
 public:
  virtual ~space_extension() = default;
  // See code_tracker::listener.
  virtual void code_found(address_range range, const file_identity& file) = 0;
  virtual void code_changed(address_range range) = 0;
  virtual void breakpoint_added(std::uint64_t address) = 0;
  // The program's instruction that the source's own code at `address` stands for, or 0 if that is
  // no longer known. Any other address stays as it is.
  [[nodiscard]] virtual std::uint64_t original_address(std::uint64_t address) const = 0;
  // The stopped thread is about to run without the source.
  virtual void stand_aside(traced_thread& thread) = 0;
  // Takes itself out of the process. Every thread is stopped; `helper` can take injected calls.
  virtual void withdraw(traced_thread& helper) = 0;
};

struct address_space {
  explicit address_space(bool in_place)
      : runs_in_place(in_place), breakpoints(memory, in_place), code(breakpoints, !in_place) {}

  bool runs_in_place;  // The module records its threads; see bts::runs_in_place().
  process_memory memory;
  breakpoint_table breakpoints;
  tripwire_table tripwires{*this};
  watchpoint_set watchpoints;
  code_tracker code;
  // The libraries last unloaded, oldest first: a thread that starts later may still call into them.
  std::vector<std::pair<code_mapped, code_unmapped>> unloaded;
  std::vector<traced_thread*> threads;  // The live ones.
  std::shared_ptr<space_extension> extension;
  std::uint64_t system_call_instruction = 0;  // For injection; 0 until it is needed.
  std::uint64_t rescanned_at_exit_ns = 0;
  const traced_thread* in_restartable_sequence = nullptr;  // See rseq_guard.
};

// What the first process and all its descendants have in common.
struct process_tree {
  std::map<uid_t, std::shared_ptr<translate::shared_cache>> translations;
};

struct traced_process {
  pid_t pid = 0;
  // Those of tracer_signals that the program ignores. Our traps make the kernel forget that.
  signal_set ignored = 0;
  // See traced_thread::keep_others_native().
  const traced_thread* keeps_others_native = nullptr;
  // Under <bts/ptrace.h>: it has been given a signal that dumps core. Only for comparing.
  const traced_thread* dumping_thread = nullptr;
  // See session::catch_system_calls(). While it is set, every call is made under PTRACE_SYSCALL.
  std::function<bool(int number)> catches_call{};
  std::shared_ptr<process_tree> tree = std::make_shared<process_tree>();
};

// Some system calls can't be interrupted, and may be waiting for a thread that we hold: a read from
// a FUSE file system that the process serves itself, for one. A thread that has not answered an
// interrupt after this long is in the kernel, and will stop before it runs another instruction.
inline constexpr std::uint64_t interrupt_patience_ns = 20'000'000;

enum class halting {
  every_thread,
  // Good enough if it only matters that they run nothing. Those that outlast the patience are left
  // as running threads, and their stops are served when they come.
  unless_stuck,
};

class traced_thread {
 public:
  traced_thread(const tracee& stopped, const session_options& settings)
      : task(stopped), options(settings) {}
  virtual ~traced_thread() = default;

  // Places an event after the thread's newest record.
  virtual void add_event(decltype(event::what) what) = 0;
  // Stops the other threads of the address space, with their own registers in place. They stay
  // stopped at least until the current call into the session returns.
  virtual void halt_others(halting which) = 0;
  // Says which source records the thread from here on.
  virtual void change_source(source_kind source) = 0;
  // Warns that the thread is stepped for want of a better source, unless the user has been told
  // that `cause` already.
  virtual void explain_stepping(const std::string& cause) = 0;
  // For each call that is_noteworthy(), in the order in which the thread made them.
  virtual void note_syscall(const finished_syscall& call) = 0;
  // The thread is stopped just after it has written one of the announcements.
  virtual void note_announcement() {}
  // In recorder::stopped(): the thread has just made a call that may add code or concerns the
  // recorder, and not under PTRACE_SYSCALL. The call has touched no code that was there.
  virtual void note_unfollowed_call(const system_call& call, long returned) = 0;
  // For recorder::report_signals(). The first follows recorder::deliver().
  virtual void note_handler_entered(std::uint64_t handler) = 0;
  virtual void note_handler_returned(sequence_number sequence, signal_returned how) = 0;
  // Whether note_syscall() wants the bytes that were written.
  [[nodiscard]] virtual bool keeps_output() const = 0;
  virtual thread_clock& clock() = 0;
  // Whether the caller has it stopped.
  [[nodiscard]] virtual bool is_paused() const = 0;

  void tell(notice::level severity, std::string text) const;
  // Halts the others, and keeps them out of the source's own code until this thread next runs an
  // instruction, or ends: for a core dump, or a call that maps over that code.
  void keep_others_native();
  result<std::unique_ptr<injector>> inject();
  // Passes a call that the stopped thread has just finished to note_syscall(), if that is to have
  // it.
  void note_if_noteworthy(const system_call& call, long returned, sequence_number position);
  // After a sigaction that has succeeded. `ignores` is what asks_to_ignore() said before it.
  void follow_sigaction(const system_call& call, bool ignores) const;
  // Makes the kernel ignore again what the program ignores. This discards those signals in every
  // thread, ours too, so no other thread may be running.
  result<void> restore_ignored_signals();

  tracee task;
  const session_options& options;
  thread_info info;
  std::shared_ptr<traced_process> process;
  std::shared_ptr<address_space> space;
  signal_shield shield;
  syscall_policy policy;
  // No system call may be made from a source's own code: each needs its stops, at its own address.
  bool stops_at_every_call = false;
  bool born_traced = false;  // Created by a traced thread, not launched or attached to.
  // It was resumed in code that the source has put there, and no stop has been examined since.
  bool is_in_source_code = false;
  // Signals come so fast that the session has to see the thread right after each handler.
  bool must_stop_after_handler = false;
};

}  // namespace bts
