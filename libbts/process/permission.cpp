// SPDX-License-Identifier: MIT
#include "process/permission.hpp"

#include <sys/capability.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>

#include "process/tracee.hpp"
#include "support/errors.hpp"
#include "support/proc_files.hpp"

namespace bts {
namespace {

bool holds_capability(cap_value_t capability) {
  cap_t ours = cap_get_proc();
  cap_flag_value_t value = CAP_CLEAR;
  if (ours != nullptr) cap_get_flag(ours, capability, CAP_EFFECTIVE, &value);
  cap_free(ours);
  return value == CAP_SET;
}

int yama_scope() {
  const auto text = read_whole_file("/proc/sys/kernel/yama/ptrace_scope");
  return text && !text->empty() ? text->front() - '0' : 0;
}

// The kernel gives the files of a process that is not dumpable to root.
bool looks_like_ours(pid_t tid) {
  struct stat status{};
  return stat(proc_path(tid, "mem").c_str(), &status) == 0 && status.st_uid == getuid();
}

}  // namespace

error explain_refusal(pid_t tid, int cause) {
  error failure = errno_error("can't trace process " + std::to_string(tid), cause);
  if (cause != EPERM) return failure;
  const proc_status status(tid);
  const int scope = yama_scope();
  if (const std::uint64_t tracer = status.number("TracerPid")) {
    failure.code = error_code::busy;
    failure.remedy = "process " + std::to_string(tracer) + " traces it already: detach that first";
  } else if (static_cast<pid_t>(status.number("Tgid")) == getpid()) {
    failure.remedy = "a process can't trace itself";
  } else if (scope >= 3) {
    failure.remedy = "Yama forbids all tracing until the next boot (kernel.yama.ptrace_scope = 3)";
  } else if (holds_capability(CAP_SYS_PTRACE)) {
    failure.remedy = "a seccomp filter or a security module forbids ptrace here";
  } else if (!looks_like_ours(tid)) {
    failure.remedy =
        "it is another user's or is not dumpable, which takes CAP_SYS_PTRACE: use sudo";
  } else if (scope > 0) {
    failure.remedy = "with Yama's kernel.yama.ptrace_scope = " + std::to_string(scope) +
                     " this takes CAP_SYS_PTRACE: use sudo, or set that to 0";
  } else {
    failure.remedy = "it has privileges that we lack (use sudo), or a sandbox forbids ptrace here";
  }
  return failure;
}

// The capability counts only in the first user namespace, whose inode is PROC_USER_INIT_INO.
bool may_lock_any_amount() {
  const std::string name = read_link("/proc/self/ns/user");
  return holds_capability(CAP_IPC_LOCK) && (name.empty() || name == "user:[4026531837]");
}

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
