// SPDX-License-Identifier: MIT
#include "process/ptrace_support.hpp"

#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>

#include "process/tracee.hpp"
#include "support/errors.hpp"

namespace bts {
namespace {

struct named_request {
  __ptrace_request number;
  const char* name;
};

#define BTS_NAMED(request) (named_request{request, #request})

error refusal_of(named_request request, int cause) {
  error failure = errno_error(std::string("this system refuses ptrace's ") + request.name, cause);
  failure.code = cause == EPERM ? error_code::permission_denied : error_code::unsupported;
  failure.remedy =
      "tracing needs Linux 5.13 or later, and no sandbox or seccomp filter that "
      "restricts ptrace";
  return failure;
}

// ESRCH only says that the thread has been killed, which its wait status will tell.
result<void> try_request(named_request request, pid_t tid, std::uint64_t address = 0,
                         void* data = nullptr) {
  if (syscall(SYS_ptrace, request.number, tid, address, data) >= 0 || errno == ESRCH) return {};
  return refusal_of(request, errno);
}

// A kernel without restartable sequences need not say where they are.
bool has_restartable_sequences() {
  return syscall(SYS_rseq, nullptr, 0, 0, 0) == 0 || errno != ENOSYS;
}

}  // namespace

// The kernel looks for the thread before it looks at the request, and no thread has this id.
result<void> check_ptrace_is_permitted() {
  for (const named_request request :
       {BTS_NAMED(PTRACE_SEIZE), BTS_NAMED(PTRACE_INTERRUPT), BTS_NAMED(PTRACE_LISTEN),
        BTS_NAMED(PTRACE_CONT), BTS_NAMED(PTRACE_SYSCALL), BTS_NAMED(PTRACE_SINGLESTEP),
        BTS_NAMED(PTRACE_DETACH), BTS_NAMED(PTRACE_SETOPTIONS), BTS_NAMED(PTRACE_GETREGS),
        BTS_NAMED(PTRACE_SETREGS), BTS_NAMED(PTRACE_GETSIGINFO), BTS_NAMED(PTRACE_SETSIGINFO),
        BTS_NAMED(PTRACE_PEEKSIGINFO), BTS_NAMED(PTRACE_GETEVENTMSG), BTS_NAMED(PTRACE_GETSIGMASK),
        BTS_NAMED(PTRACE_SETSIGMASK)}) {
    BTS_TRY(try_request(request, INT_MAX));
  }
  return {};
}

result<void> check_ptrace_is_complete(pid_t stopped_tid) {
  registers regs{};
  siginfo_t info{};
  signal_set blocked = 0;
  std::uint64_t message = 0;
  __ptrace_peeksiginfo_args first{0, 0, 1};
  __ptrace_rseq_configuration sequences{};
  BTS_TRY(try_request(BTS_NAMED(PTRACE_GETREGS), stopped_tid, 0, &regs));
  BTS_TRY(try_request(BTS_NAMED(PTRACE_GETSIGINFO), stopped_tid, 0, &info));
  BTS_TRY(try_request(BTS_NAMED(PTRACE_GETEVENTMSG), stopped_tid, 0, &message));
  BTS_TRY(try_request(BTS_NAMED(PTRACE_GETSIGMASK), stopped_tid, sizeof blocked, &blocked));
  BTS_TRY(try_request(BTS_NAMED(PTRACE_PEEKSIGINFO), stopped_tid,
                      reinterpret_cast<std::uint64_t>(&first), &info));
  if (!has_restartable_sequences()) return {};
  return try_request(BTS_NAMED(PTRACE_GET_RSEQ_CONFIGURATION), stopped_tid, sizeof sequences,
                     &sequences);
}

#undef BTS_NAMED

}  // namespace bts
