// SPDX-License-Identifier: MIT
// Tracers as people write them, with nothing of libbts but the names of <bts/ptrace.h>.
#pragma once

#include <sys/user.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include <bts/ptrace.h>
#include <bts/record.hpp>

namespace bts::testing {

inline constexpr long all_trace_options =
    PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
    PTRACE_O_TRACEVFORKDONE | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT;

// One traced thread. A request that should succeed throws if it fails.
struct traced_id {
  pid_t tid = 0;

  // The answer, or the errno negated.
  template <typename Address = void*, typename Data = void*>
  long ask(int request, Address address = {}, Data data = {}) const {
    const long answer = bts_ptrace(request, tid, address, data);
    return answer == -1 ? -errno : answer;
  }
  void start_ring(std::uint32_t records = 65536, std::uint32_t more_flags = 0) const;
  void resume(long signal = 0, int request = PTRACE_CONT) const;
  [[nodiscard]] int wait() const;
  int run(long signal = 0, int request = PTRACE_CONT) const;
  [[nodiscard]] user_regs_struct regs() const;
  void set_regs(const user_regs_struct& values) const;
  [[nodiscard]] siginfo_t signal_info() const;
  // Oldest first.
  std::vector<record> drain() const;
  [[nodiscard]] bool has_code_cache() const;
};

// A child that runs `body`, and has stopped just before that. It is killed if it is not reaped.
class traced_child : public traced_id {
 public:
  explicit traced_child(const std::function<void()>& body, bool seizes = false, long options = 0);
  traced_child(const traced_child&) = delete;
  traced_child& operator=(const traced_child&) = delete;
  ~traced_child();
};

struct tracer_style {
  const char* name;
  bool seizes = false;
  long options = 0;
  int request = PTRACE_CONT;
};

struct followed_thread {
  std::vector<std::string> stops;  // With all that two runs must agree on.
  std::vector<record> records;
  int exit_stops = 0;
};

struct followed_run {
  int status = -1;                       // Of the first process.
  std::vector<followed_thread> threads;  // As their creators have reported them.
};

enum class recording { none, every_branch, last_branches };

// Traces a program to its end, and passes on its signals. Each thread gets its ring at its first
// stop, the first thread at the program's first instruction.
followed_run follow(const std::vector<std::string>& arguments, const tracer_style& style,
                    recording wanted);

// As the requests give them: with no kinds, and no reasons for gaps.
std::vector<record> without_details(std::vector<record> records);

}  // namespace bts::testing
