// SPDX-License-Identifier: MIT
#pragma once

#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include <bts/requests.hpp>

namespace bts::bench {

// A traced child that branches for ever when it is let.
class stopped_child {
 public:
  stopped_child() : pid_(fork()) {
    if (pid_ == 0) {
      ptrace(PTRACE_TRACEME, 0, nullptr, nullptr);
      raise(SIGSTOP);
      while (true) asm volatile("");
    }
    waitpid(pid_, nullptr, 0);
  }
  stopped_child(const stopped_child&) = delete;
  stopped_child& operator=(const stopped_child&) = delete;
  ~stopped_child() {
    if (pid_ < 0) return;
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

  [[nodiscard]] kernel_ring ring() const { return kernel_ring(pid_); }

  [[nodiscard]] result<void> fill_ring(std::uint64_t records) const {
    BTS_TRY(ring().configure({.records = records, .stop_signal = SIGURG}));
    ptrace(PTRACE_CONT, pid_, nullptr, nullptr);
    waitpid(pid_, nullptr, 0);
    return {};
  }

 private:
  pid_t pid_;
};

}  // namespace bts::bench
