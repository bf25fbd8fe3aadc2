// SPDX-License-Identifier: MIT
// Gathers the evidence of one thread; see <bts/evidence.hpp>. The session tells it what happens.
#pragma once

#include <memory>
#include <utility>

#include "records/thread_evidence.hpp"
#include "session/fault_keeper.hpp"
#include "sources/finished_syscall.hpp"
#include "sources/source.hpp"

namespace bts {

// What the threads of a session share.
struct output_keeping {
  bool is_wanted = true;
  std::uint64_t pieces_so_far = 0;
};

class evidence_keeper {
 public:
  evidence_keeper(const traced_thread& thread, output_keeping& output)
      : thread_(thread), output_(output) {}

  [[nodiscard]] const thread_evidence& kept() const { return kept_; }

  void take_times_from(thread_clock& clock);
  // `creator` is null if the thread was launched or attached to.
  void thread_began(const evidence_keeper* creator);
  // Sees each of the thread's events, while the thread is stopped where it happened.
  void note_event(const event& happened, record_store& records);
  // At the stop from which a signal is delivered.
  void before_signal() { struck_ = thread_.task.regs(); }

  // The thread must be stopped, with the program's own registers.
  void save_stack(stack_occasion occasion, record_store& records);
  // At its exit stop, after the event of any signal that killed it.
  void save_final_stack(record_store& records) {
    save_stack(is_struck_dead_ ? stack_occasion::fault : stack_occasion::exit, records);
  }
  // For a thread that is not stopped: saves what it can of one that sleeps in a system call, and
  // leaves it undisturbed. False for any other.
  bool save_stack_if_asleep(recorder& records);
  // The thread has run on since the last checkpoint.
  void drop_stack() { kept_.stack = nullptr; }

  // Returns the one that it had.
  std::shared_ptr<const fired_trigger> set_trigger(std::shared_ptr<const fired_trigger> fired) {
    return std::exchange(kept_.trigger, std::move(fired));
  }

  void note_syscall(const finished_syscall& call);
  // The thread is stopped, with the program's own registers, just after it has announced a failure.
  void keep_announcement(record_store& records);

 private:
  void describe_process(pid_t parent_pid, std::shared_ptr<const process_description> parent);
  [[nodiscard]] saved_stack present_stack(stack_occasion occasion, record_store& records) const;
  void keep_times_of_faults();
  void keep(saved_stack stack);
  void note_failure(const failed_call& call);
  void note_output(const finished_syscall& call);
  void trim_output(std::size_t wanted_bytes);

  const traced_thread& thread_;
  output_keeping& output_;
  thread_clock* clock_ = nullptr;
  thread_evidence kept_;
  fault_keeper faults_{thread_, kept_.faults};
  registers struck_{};  // As the last signal found them.
  bool is_struck_dead_ = false;
  std::size_t output_bytes_ = 0;
};

}  // namespace bts
