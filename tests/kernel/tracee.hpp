// SPDX-License-Identifier: MIT
// A traced child for tests of the module. It uses bare ptrace calls, so that libbts hides nothing.
#pragma once

#include <ptrace_bts.h>
#include <sys/ptrace.h>
#include <sys/types.h>
#include <sys/user.h>

#include <csignal>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <string>
#include <vector>

namespace bts::kernel_test {

inline constexpr std::uint32_t record_size = sizeof(ptrace_bts_record);
inline constexpr std::uint32_t trace = PTRACE_BTS_O_TRACE | PTRACE_BTS_O_TRAP;
inline constexpr std::uint32_t sched = PTRACE_BTS_O_SCHED;
inline constexpr std::uint32_t stop_when_full = PTRACE_BTS_O_SIGNAL;
inline constexpr std::uint32_t alloc = PTRACE_BTS_O_ALLOC;
inline constexpr int full_signal = SIGUSR1;

// A record that can be compared and printed.
struct entry {
  std::uint64_t qualifier = 0;
  std::uint64_t first = 0;
  std::uint64_t second = 0;
  friend bool operator==(const entry&, const entry&) = default;
};
using entries = std::vector<entry>;
std::ostream& operator<<(std::ostream& out, const entry& record);

template <typename T>
std::uint64_t address_of(T* pointer) {
  return reinterpret_cast<std::uint64_t>(pointer);
}

// Stops a traced child with SIGTRAP.
[[gnu::always_inline]] inline void breakpoint() {
  asm volatile("int3" ::: "memory");
}

class tracee {
 public:
  // Runs `body` in a child up to its first stop. The child exits with 0 if `body` returns.
  explicit tracee(const std::function<void()>& body);
  tracee(const tracee&) = delete;
  tracee& operator=(const tracee&) = delete;
  ~tracee();

  [[nodiscard]] pid_t pid() const { return pid_; }

  // These return what the system call does, or minus errno.
  long request(long number, const void* address = nullptr, std::uint64_t data = 0) const;
  long configure(std::uint32_t flags, std::uint32_t records = 0) const;

  // These fail the test if the request does.
  void start(std::uint32_t flags, std::uint32_t records) const;
  void resume(int signal = 0, long how = PTRACE_CONT) const;
  [[nodiscard]] ptrace_bts_config status() const;
  [[nodiscard]] ptrace_bts_read totals() const;
  [[nodiscard]] entry get(std::uint64_t index) const;
  [[nodiscard]] user_regs_struct registers() const;
  [[nodiscard]] siginfo_t signal_info() const;
  entries drain() const;

  // Returns the signal of the next stop, or what exited() or killed() gives.
  int wait();
  int run(int signal = 0, long how = PTRACE_CONT);

 private:
  pid_t pid_;
  bool reaped_ = false;
};

constexpr int exited(int status) {
  return 1000 + status;
}
constexpr int killed(int signal) {
  return 2000 + signal;
}

// Runs `body` in an untraced child, whose test failures count as this test's.
void in_child(const std::function<void()>& body);

// Makes this process an ordinary user's, who may lock `limit` bytes.
void become_user(std::uint64_t limit);

std::string read_file(const std::string& path);
void write_file(const std::string& path, const std::string& text);

// Waits for the module to be unused and to hold no ring. Returns false if that does not happen.
bool module_becomes_idle();

// Stops, makes `count` calls that return at once, and stops again. In scenarios.S.
extern "C" void make_calls(std::uint64_t count);
// The records of make_calls(count), oldest first.
entries calls_trace(std::uint64_t count);

}  // namespace bts::kernel_test
