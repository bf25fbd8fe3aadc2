// SPDX-License-Identifier: MIT
// A child under plain ptrace, for tests of the module that don't go through libbts.
#pragma once

#include <ptrace_bts.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdint>
#include <vector>

namespace bts::testing {

// The request's result, or minus errno.
inline long bts_request(int request, pid_t thread, void* address = nullptr, std::size_t data = 0) {
  const long result = syscall(SYS_ptrace, request, thread, address, data);
  return result < 0 ? -errno : result;
}

// CONFIG with a ring of `records`; 0 on success.
inline long configure(pid_t thread, std::uint32_t records, std::uint32_t flags) {
  ptrace_bts_config config{static_cast<std::uint32_t>(records * sizeof(ptrace_bts_record)),
                           PTRACE_BTS_O_ALLOC | PTRACE_BTS_O_TRACE | flags, SIGUSR2, 0};
  const long result = bts_request(PTRACE_BTS_CONFIG, thread, &config, sizeof config);
  return result < 0 ? result : 0;
}

// For the child's body: makes resume() return SIGTRAP.
inline void stop_here() {
  asm volatile("int3");
}

// Stops before and after its body, and is killed with this object.
class stopped_child {
 public:
  template <class function>
  explicit stopped_child(function body) : pid_(fork()) {
    if (pid_ == 0) {
      ptrace(PTRACE_TRACEME, 0, 0, 0);
      stop_here();
      body();
      stop_here();
      _exit(0);
    }
    wait_for_stop();
  }

  stopped_child(const stopped_child&) = delete;
  stopped_child& operator=(const stopped_child&) = delete;

  ~stopped_child() {
    if (pid_ > 0 && !has_ended_ && kill(pid_, SIGKILL) == 0) waitpid(pid_, nullptr, 0);
  }

  pid_t pid() const { return pid_; }

  // The signal of the next stop, or 0 if the child has ended.
  int wait_for_stop() {
    int status = 0;
    has_ended_ = waitpid(pid_, &status, WUNTRACED) != pid_ || !WIFSTOPPED(status);
    return has_ended_ ? 0 : WSTOPSIG(status);
  }

  int resume(long signal = 0) {
    ptrace(PTRACE_CONT, pid_, 0, signal);
    return wait_for_stop();
  }

  // Oldest first.
  std::vector<ptrace_bts_record> drain() const {
    const long size = bts_request(PTRACE_BTS_SIZE, pid_);
    std::vector<ptrace_bts_record> records(size > 0 ? size : 0);
    if (bts_request(PTRACE_BTS_DRAIN, pid_, records.data(), records.size() * sizeof records[0]) <
        0) {
      records.clear();
    }
    return records;
  }

 private:
  pid_t pid_;
  bool has_ended_ = false;
};

}  // namespace bts::testing
