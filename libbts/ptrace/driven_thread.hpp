// SPDX-License-Identifier: MIT
#pragma once

#include <memory>
#include <optional>

#include "ptrace/call_watch.hpp"
#include "ptrace/debug_slots.hpp"
#include "ptrace/kernel_calls.hpp"
#include "ptrace/ring_feed.hpp"
#include "ptrace/space_pool.hpp"
#include "ptrace/stop_reading.hpp"
#include "sources/time/thread_clock.hpp"

namespace bts::emulation {

// What all driven threads share.
struct driving_context {
  space_pool spaces;
  timekeeping time{.watches = false};  // A ring has no place for marks.
  bool has_held_threads = false;       // Some have been halted, and are yet to be let go on.
};

// A thread that has, or has had, a ring of ours. We resume it in its tracer's place.
//
// Every stop that the tracer sees is a real one, with the program's own registers and signal mask
// and the tracer's own options. So all requests but those that resume it go to the kernel as they
// are, and we read its state afresh at each resume.
class driven_thread final : public traced_thread {
 public:
  // For a thread in a ptrace stop of the calling thread.
  driven_thread(pid_t tid, std::shared_ptr<traced_process> member_of, driving_context& context);
  driven_thread(const driven_thread&) = delete;
  driven_thread& operator=(const driven_thread&) = delete;
  ~driven_thread() override;

  // The tracer's requests. All but the last need the thread paused.
  long resume(const ptrace_call& call);
  long detach(const ptrace_call& call);
  void stop_recording();
  void free_ring();
  void note_registers_written() { slots_.note_changed(); }
  void note_interrupt_wanted() { interrupt_wanted_ = true; }

  [[nodiscard]] ring_feed& feed() const { return *feed_; }
  [[nodiscard]] pid_t tracer() const { return tracer_; }
  [[nodiscard]] bool is_paused() const override { return phase_ == phase::paused; }
  // Whether `translate` could record it.
  [[nodiscard]] bool is_translatable();
  // Whether its stop is a group stop to the tracer, and something else to the kernel.
  [[nodiscard]] bool feigns_group_stop() const { return shown_ == shown::group_stop; }

  // Serves a stop that has been reaped. It ends running, or paused with a report.
  void serve(const child_report& stop);
  // The same, if it has been halted for another thread.
  void serve_if_held();
  // The stop that the tracer is yet to wait for.
  [[nodiscard]] const std::optional<child_report>& report() const { return report_; }
  void drop_report() { report_.reset(); }

  // Whether it may be in an exec, by which it would take the id of its process.
  [[nodiscard]] bool may_execute() const;
  void renumber(pid_t tid);
  // Whether the stop that has come under its id is of a thread that has replaced it by exec.
  [[nodiscard]] bool was_replaced(int wait_status) const;
  // It is gone, or no longer ours. `status` is for the ring.
  void end(std::uint64_t status);
  // The thread that traces it is ending: leaves it so that it can run on.
  void abandon();

  // A trace of ours has no events and no evidence, and there is nobody to tell.
  void add_event(decltype(event::what) /*what*/) override {}
  void change_source(source_kind /*source*/) override {}
  void explain_stepping(const std::string& /*cause*/) override {}
  void note_syscall(const finished_syscall& /*call*/) override {}
  void note_handler_entered(std::uint64_t /*handler*/) override {}
  void note_handler_returned(sequence_number /*sequence*/, signal_returned /*how*/) override {}
  [[nodiscard]] bool keeps_output() const override { return false; }
  thread_clock& clock() override { return clock_; }
  void note_unfollowed_call(const system_call& call, long returned) override {
    calls_.note_unfollowed(call, returned);
  }
  void halt_others(halting which) override;

 private:
  enum class phase {
    paused,         // At a stop of the tracer's.
    held,           // At a stop that we are serving.
    instructions,   // Run by the recorder. Only now can it be in the code cache.
    in_call,        // In a system call that it has made from its own code.
    restarting,     // On its way back into such a call.
    taking_signal,  // It will stop before a handler's first instruction.
    unobserved,     // Resumed just as the tracer has asked, so that any stop is the tracer's.
  };

  // What we have made of the present stop, for the tracer.
  enum class shown { as_it_is, full_ring, group_stop };

  driven_thread(std::unique_ptr<ring_feed> feed, pid_t tid, driving_context& context);

  // Between the tracer's stops and ours.
  bool reload();
  [[nodiscard]] int signal_to_deliver(const ptrace_call& call) const;
  bool start_recording();
  void leave_recording();
  long run_unobserved(long request, int signal);
  void use_options(std::uint32_t wanted);
  void pause(int wait_status);
  void pause_for_room();
  void wait_until_halted();
  void withdraw();

  // From one stop to the next.
  bool examine(const child_report& stop);
  result<void> decide();
  bool lets_fault_through();
  result<void> decide_on_signal();
  void enter_new_program();
  void settle(const result<void>& outcome);
  result<void> go(int signal = 0);
  result<void> deliver(int signal);
  result<void> run_in_kernel(phase next, int signal = 0);
  result<void> run_instructions();

  std::unique_ptr<ring_feed> feed_;
  driving_context& context_;
  pid_t tracer_;
  thread_clock clock_{*this, context_.time};
  call_watch calls_{*this};
  debug_slots slots_{*this};

  // What the tracer has asked for.
  long request_ = PTRACE_CONT;
  std::uint32_t tracer_options_ = 0;
  bool interrupt_wanted_ = false;
  bool is_abandoned_ = false;

  phase phase_ = phase::paused;
  std::uint32_t options_in_force_ = 0;
  std::uint64_t resumed_at_ = 0;
  bool has_run_unobserved_ = true;

  // The last stop.
  child_report reaped_;
  present_stop stop_;
  phase came_from_ = phase::paused;
  stop_owner owner_ = stop_owner::program;
  shown shown_ = shown::as_it_is;
  int shown_signal_ = 0;
  int owed_group_stop_ = 0;  // The signal of one that was passed over to let a fault through.
  std::optional<child_report> report_;
};

}  // namespace bts::emulation
