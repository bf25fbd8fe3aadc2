// SPDX-License-Identifier: MIT
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "process/memory.hpp"
#include "process/seccomp.hpp"
#include "process/tracee.hpp"

namespace bts {

// The address of a `syscall` instruction in code that never changes.
result<std::uint64_t> find_system_call_instruction(pid_t tid, const process_memory& memory);

// Makes a stopped 64-bit thread run system calls for us, and puts it back as it was.
//
// The thread must not be inside a system call, nor have a signal to deliver: the stop that it was
// in is lost. Other stops that come up meanwhile are passed, and raised again at the end. If the
// thread is killed meanwhile, calls fail, and tracee::was_killed() says why.
class injector {
 public:
  injector(tracee& thread, const process_memory& memory, const syscall_policy& policy,
           std::uint64_t instruction_address);
  injector(const injector&) = delete;
  injector& operator=(const injector&) = delete;
  ~injector();

  // SIGSTOP can't be blocked, so one that comes meanwhile takes effect with no stop that anybody
  // else sees. After this it is sent again at the end instead, at the risk of overtaking a SIGCONT.
  void put_off_stop_signal() { puts_off_stop_signal_ = true; }

  // Fails with `unsupported` if a seccomp filter might not allow the call.
  result<void> check(const char* name, long number, const syscall_arguments& arguments) const;
  // Runs those that are queued and then this one, up to the first that fails or fails that check.
  result<std::uint64_t> call(const char* name, long number, const syscall_arguments& arguments);
  // For a call whose value does not matter. It is made with the next call().
  void queue(const char* name, long number, const syscall_arguments& arguments);
  // Queues a `close`, which is made even if a call before it fails.
  void queue_close(std::uint64_t descriptor);
  // A call costs two stops. From here on, all those of one call() cost one together. The runner
  // borrows the stack, so no other thread may be running.
  void use(call_runner runner);
  // After a failure: stops using the runner, and empties the queue of all but its closes.
  void start_over();

  // Puts an argument below the red zone until the injector is gone.
  result<std::uint64_t> lend_stack(std::span<const std::uint8_t> contents);

 private:
  struct queued_call {
    const char* name;
    call_runner::listed_call call;
  };
  // Where a list of calls has ended.
  struct outcome {
    std::size_t index;
    long value;
  };

  [[nodiscard]] system_call describe(long number, const syscall_arguments& arguments) const;
  result<void> prepare();
  result<outcome> run_one_by_one(std::span<const queued_call> calls);
  result<outcome> run_in_runner(std::span<const queued_call> calls);
  result<void> run_to_end_of_runner();
  // Returns at a system call stop, or at SIGSEGV under PTRACE_CONT.
  result<void> run_past_other_stops(__ptrace_request request, int signal = 0);

  tracee& thread_;
  const process_memory& memory_;
  const syscall_policy& policy_;
  std::uint64_t instruction_address_;
  std::optional<call_runner> runner_;
  std::vector<queued_call> queue_;
  registers saved_regs_;
  std::optional<signal_set> saved_mask_;
  std::optional<dispatch_settings> saved_dispatch_;
  std::uint64_t lent_address_ = 0;
  bytes lent_contents_;
  bool passed_a_stop_ = false;
  bool puts_off_stop_signal_ = false;
  bool owes_stop_signal_ = false;
};

}  // namespace bts
