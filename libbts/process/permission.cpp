// SPDX-License-Identifier: MIT
#include "process/permission.hpp"

#include <sys/capability.h>
#include <sys/stat.h>
#include <unistd.h>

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

}  // namespace bts
