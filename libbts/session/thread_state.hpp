// SPDX-License-Identifier: MIT
#pragma once

#include <optional>
#include <set>
#include <string>

#include "session/event_log.hpp"
#include "session/evidence_keeper.hpp"
#include "session/run_control.hpp"
#include "session/signal_delivery.hpp"
#include "session/syscall_catcher.hpp"
#include "session/syscall_follower.hpp"
#include "session/trigger_control.hpp"
#include "sources/stepper.hpp"
#include "sources/time/thread_clock.hpp"

namespace bts {

// Where a thread is in its life. This is the session's one state machine.
//
//   From              To           When
//   (new)             paused       it is launched, attached to or born
//   paused            held         the caller resumes it
//   any but ended     held         a stop of its own is examined; SIGKILL ends even a pause
//   held              paused       the stop is the caller's to see
//   held              running      it goes on, and may run the program's instructions
//   held              in_call      it goes on inside a system call
//   held              job_stopped  the stop was a group stop
//   held              exiting      the stop was its exit stop
//   any               ended        it is gone, or detached
enum class thread_phase {
  paused,       // In a ptrace stop, until the caller resumes it.
  held,         // In a ptrace stop that the library is serving. The caller takes it to be running.
  running,      // The only phase in which it can be in the program's code, or in a source's.
  in_call,      // It will stop again by itself before it runs an instruction.
  job_stopped,  // The same, once somebody sends SIGCONT.
  exiting,      // It can't be stopped again.
  ended,        // Only its trace is left.
};

// What all the threads of a session share.
struct session_context {
  session_options options;
  std::vector<std::string> recorded_programs;  // See session::record_only().
  bool follows_children = true;
  bool has_explained_ptrace = false;
  // Why threads are being stepped, as the user was told.
  std::set<std::string> reasons_for_stepping;
  // The tracer has run out of memory or descriptors, and the caller is yet to hear of it.
  std::optional<error> shortage;
  output_keeping output;
  timekeeping time;
  trigger_control triggers;

  void tell(notice::level severity, std::string text) const;
};

// What the session knows of a thread: its phase, its trace, and the objects that follow what
// it is in the middle of.
class thread_state final : public traced_thread {
 public:
  thread_state(const tracee& stopped, session_context& context)
      : traced_thread(stopped, context.options),
        evidence(*this, context.output),
        context_(context),
        clock_(*this, context.time) {
    evidence.take_times_from(clock_);
  }

  void add_event(decltype(event::what) what) override;
  void halt_others(halting which) override;
  void change_source(source_kind source) override;
  void explain_stepping(const std::string& cause) override;
  void note_syscall(const finished_syscall& call) override;
  void note_announcement() override { evidence.keep_announcement(*recording); }
  void note_unfollowed_call(const system_call& call, long returned) override {
    calls.note_unfollowed(call, returned);
  }
  void note_handler_entered(std::uint64_t handler) override;
  void note_handler_returned(sequence_number sequence, signal_returned how) override;
  [[nodiscard]] bool keeps_output() const override;
  thread_clock& clock() override { return clock_; }
  [[nodiscard]] bool is_paused() const override { return phase_ == thread_phase::paused; }

  [[nodiscard]] thread_phase phase() const { return phase_; }
  void enter(thread_phase next) { phase_ = next; }

  // Shows a stop to the recorder, once, and leaves the thread held. Returns nothing if the stop
  // only hid another, or if the thread has been killed: it is then on its way to the next stop.
  result<std::optional<stop_owner>> examine(int wait_status);
  // Whether an exception or an error has left it in a stop that nobody is going to serve.
  [[nodiscard]] bool is_stranded() const;
  // Lets it run the program's instructions: unrecorded, if the source has given up on it.
  result<void> run(run_mode how);
  // Lets it go on in the kernel, up to its next system call stop at the latest.
  result<void> run_in_kernel(int signal = 0);

  void give_up(const error& cause);
  void finish_recording();
  [[nodiscard]] bool is_recorded() const { return !unrecorded_; }
  // The sequence number that its next record will have.
  [[nodiscard]] sequence_number position() const { return recording->held().total; }

  // For a checkpoint. A thread that is busy is halted for it, as by halt_others().
  void save_current_stack();

  // Whether its program is not to be recorded. It then runs natively, and stops only for signals,
  // new threads and processes, exec and exit.
  [[nodiscard]] bool is_left_out() const { return is_left_out_; }
  void leave_out(bool left_out) { is_left_out_ = left_out; }
  // Its call to ptrace has failed because we trace the thread that it wanted.
  void explain_ptrace_failure();

  trigger_control& triggers() { return context_.triggers; }

  // Tells the sink how the thread is described now.
  void announce() const;
  // Asks the kernel for its name. True if that has changed.
  bool update_name();

  std::shared_ptr<recorder> recording;
  event_log events;
  evidence_keeper evidence;
  run_control control{*this};
  syscall_follower calls{*this};
  syscall_catcher catcher{*this};
  signal_delivery signals{*this};
  thread_ended ending;                     // As far as it is known, from the exit stop on.
  sequence_number position_at_rescan = 0;  // See code_events::rescan().
  bool holds_up_parent = false;            // It was made by vfork, and has not called exec yet.

 private:
  // Moves no other event, so that it can be done while the caller looks at those.
  void place_event(event happened);
  void wait_until_halted();

  session_context& context_;
  thread_clock clock_;
  bool is_left_out_ = false;
  thread_phase phase_ = thread_phase::paused;
  std::optional<in_place_runner> unrecorded_;
  // halt_others() has examined this wait status, which is still to be reaped.
  std::optional<std::pair<int, stop_owner>> examined_early_;
};

// A running thread takes up new watchpoints, and guards its signal mask against traps, only at a
// stop.
void stop_briefly(const address_space& space);

// Every thread of a session is a thread_state.
inline thread_state& state_of(traced_thread* thread) {
  return *static_cast<thread_state*>(thread);
}

}  // namespace bts
