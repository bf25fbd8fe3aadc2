// SPDX-License-Identifier: MIT
// The kernel's own ptrace and waits, which no shim can intercept, and the caller's memory as the
// kernel would reach it. All through this layer, a failure is its errno negated.
#pragma once

#include <sys/resource.h>
#include <sys/types.h>
#include <sys/wait.h>

#include <cstddef>
#include <cstdint>

namespace bts::emulation {

template <typename T>
std::uint64_t as_word(T* pointer) {
  return reinterpret_cast<std::uint64_t>(pointer);
}

// The arguments of ptrace(2), as the system call has them.
struct ptrace_call {
  long request = 0;
  pid_t tid = 0;
  std::uint64_t address = 0;
  std::uint64_t data = 0;
};

long kernel_ptrace(const ptrace_call& call);
// Whether the thread is in a ptrace stop of the calling thread.
bool is_in_ptrace_stop(pid_t tid);

// The arguments of waitid(2) that say what to wait for.
struct wait_target {
  idtype_t type = P_ALL;
  id_t id = 0;
  int options = 0;

  [[nodiscard]] wait_target with(int more) const { return {type, id, options | more}; }
  // Whether it takes in the ptrace stops of that thread, which `tracer` traces.
  [[nodiscard]] bool covers(pid_t tid, pid_t tracer) const;
};

// What a wait has found: nothing, if `info.si_pid` is 0.
struct child_report {
  siginfo_t info{};
  rusage usage{};

  [[nodiscard]] pid_t tid() const { return info.si_pid; }
  [[nodiscard]] bool is_ptrace_stop() const { return info.si_code == CLD_TRAPPED; }
  // As waitpid gives it.
  [[nodiscard]] int status() const;
};

long kernel_wait(const wait_target& target, child_report& found);
// Both give nothing unless the thread has such a status now. The first leaves it in place, and the
// second never takes a death, which is the tracer's alone to reap.
child_report peek_status(pid_t tid);
child_report reap_stop(pid_t tid);
// Makes a system call that may block, as a point at which the thread can be cancelled.
long blocking_call(long number, std::uint64_t first, std::uint64_t second, std::uint64_t third,
                   std::uint64_t fourth = 0, std::uint64_t fifth = 0);

// False for a bad address.
[[nodiscard]] bool copy_from_caller(void* to, std::uint64_t from, std::size_t size);
[[nodiscard]] bool copy_to_caller(std::uint64_t to, const void* from, std::size_t size);

}  // namespace bts::emulation
