// SPDX-License-Identifier: MIT
#pragma once

#include <span>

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

  // Fails with `unsupported` if a seccomp filter might not allow the call.
  result<void> check(const char* name, long number, const syscall_arguments& arguments) const;
  // Runs it, if it passes that check.
  result<std::uint64_t> call(const char* name, long number, const syscall_arguments& arguments);

  // Puts an argument below the red zone until the next one, or until the injector is gone.
  result<std::uint64_t> lend_stack(std::span<const std::uint8_t> contents);

 private:
  [[nodiscard]] system_call describe(long number, const syscall_arguments& arguments) const;
  result<void> prepare();
  result<void> run_to_call_stop();

  tracee& thread_;
  const process_memory& memory_;
  const syscall_policy& policy_;
  std::uint64_t instruction_address_;
  registers saved_regs_;
  std::optional<signal_set> saved_mask_;
  std::optional<dispatch_settings> saved_dispatch_;
  std::uint64_t lent_address_ = 0;
  bytes lent_contents_;
  bool passed_a_stop_ = false;
};

}  // namespace bts
