// SPDX-License-Identifier: MIT
#pragma once

#include <map>

#include "session/event_log.hpp"
#include "sources/in_place_runner.hpp"

namespace bts {

// What the session knows of a thread.
//
//   running -> paused    a stop is reported to the caller
//   paused  -> running   resume() or step()
//   running -> exiting   it has passed its exit stop, and can't be stopped again
//   any     -> ended     it is gone or detached; only its trace is left
//
// A thread at a stop of the library's own counts as running.
class thread_state final : public traced_thread {
 public:
  enum class phase { running, paused, exiting, ended };

  struct signal_in_flight {
    siginfo_t info;
    std::uint64_t pc;
    std::uint64_t stack_pointer;
    std::shared_ptr<const crash_state> crash;
  };

  struct place {
    std::uint64_t pc = 0;
    std::uint64_t stack_pointer = 0;
    friend bool operator==(const place&, const place&) = default;
  };

  using traced_thread::traced_thread;

  void add_event(decltype(event::what) what) override;
  void halt_others() override;
  [[nodiscard]] bool is_paused() const override { return state == phase::paused; }

  // Shows a stop to the recorder, once. Returns nothing if the stop only hid another: the thread
  // is then on its way to that one.
  result<std::optional<verdict>> examine(int wait_status);
  // Lets it run the program's instructions: unrecorded, if the source has given up on it.
  result<void> run(run_mode how);
  void give_up(const error& cause);
  void finish_recording();
  [[nodiscard]] bool is_recorded() const { return !unrecorded_; }

  [[nodiscard]] sequence_number position() const { return recording->held().total; }
  [[nodiscard]] place here() const { return {task.regs().rip, task.regs().rsp}; }
  // If not, it stops by itself before it runs another instruction.
  [[nodiscard]] bool may_be_in_user_code() const {
    return state == phase::running && !call && !listening && !examined_early_;
  }
  void announce() const;

  phase state = phase::paused;
  std::shared_ptr<recorder> recording;
  event_log events;

  // What the caller has asked for.
  run_mode mode = run_mode::freely;
  bool interrupt_wanted = false;
  place passed_breakpoint;  // The one that was last reported, until it has been run.
  std::uint64_t stepped_from = 0;
  signal_set sent_signals = 0;  // Sent on the caller's behalf, and so not to be reported.
  int reported_signal = 0;      // Of the stop that it is paused at.

  // What it is in the middle of.
  std::optional<system_call> call;
  std::uint64_t call_clone_flags = 0;
  bool awaits_child = false;  // Its call may create one, which has not been reported yet.
  bool call_changes_code = false;
  bool call_ignores_signal = false;
  std::map<thread_id, sequence_number> positions_at_call;
  pid_t former_tid = 0;  // Set from the exec event until the call returns.
  std::optional<signal_in_flight> delivery;
  std::optional<signal_in_flight> undelivered;  // A fault whose handler found no room on the stack.
  bool hides_eintr = false;
  bool owes_group_stop = false;
  bool listening = false;

  watchpoint_set loaded_watchpoints;
  sequence_number position_at_rescan = 0;
  std::uint64_t final_pc = 0;
  bool ended_process = false;

 private:
  void wait_until_halted();

  std::optional<in_place_runner> unrecorded_;
  std::optional<std::pair<int, verdict>> examined_early_;
};

// Every thread of a session is a thread_state.
inline thread_state& state_of(traced_thread* thread) {
  return *static_cast<thread_state*>(thread);
}

}  // namespace bts
