// SPDX-License-Identifier: MIT
#include "ptrace/kernel_calls.hpp"

#include <pthread.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <string>

#include "process/tracee.hpp"
#include "support/proc_files.hpp"
#include "x86/direct_call.hpp"

namespace bts::emulation {
namespace {

pid_t process_of_descriptor(id_t descriptor) {
  const auto text = read_whole_file("/proc/self/fdinfo/" + std::to_string(descriptor));
  const std::string field = "\nPid:";
  const std::size_t at = text ? text->find(field) : std::string::npos;
  return at == std::string::npos ? 0 : std::atoi(text->c_str() + at + field.size());
}

// In a sandbox that refuses the checked copy, a bad address faults as in any other function.
bool copy_checked(decltype(process_vm_readv) transfer, void* ours, std::uint64_t theirs,
                  std::size_t size) {
  const iovec local{ours, size};
  const iovec remote{reinterpret_cast<void*>(theirs), size};
  const ssize_t copied = size == 0 ? 0 : transfer(gettid(), &local, 1, &remote, 1, 0);
  if (copied >= 0 || (errno != ENOSYS && errno != EPERM)) return copied == ssize_t(size);
  if (theirs == 0) return false;
  const bool reads = transfer == process_vm_readv;
  std::memcpy(reads ? ours : remote.iov_base, reads ? remote.iov_base : ours, size);
  return true;
}

}  // namespace

long kernel_ptrace(const ptrace_call& call) {
  return direct_call(SYS_ptrace, call.request, call.tid, call.address, call.data);
}

bool is_in_ptrace_stop(pid_t tid) {
  unsigned long message = 0;
  return kernel_ptrace({PTRACE_GETEVENTMSG, tid, 0, as_word(&message)}) == 0;
}

bool wait_target::covers(pid_t tid, pid_t tracer) const {
  if ((options & __WNOTHREAD) && tracer != gettid()) return false;
  const auto number = static_cast<pid_t>(id);
  if (type == P_PID) return tid == number;
  if (type == P_PGID) return getpgid(tid) == (number != 0 ? number : getpgrp());
  return type == P_ALL || tid == process_of_descriptor(id);
}

int child_report::status() const {
  return info.si_code == CLD_CONTINUED ? __W_CONTINUED : wait_status_of(info);
}

long kernel_wait(const wait_target& target, child_report& found) {
  // The usage costs a walk over all the process's threads, which a mere look can do without.
  const std::uint64_t usage = target.options & WNOWAIT ? 0 : as_word(&found.usage);
  const auto call = target.options & WNOHANG ? direct_call : blocking_call;
  return call(SYS_waitid, target.type, target.id, as_word(&found.info), target.options, usage);
}

child_report peek_status(pid_t tid) {
  child_report found;
  kernel_wait({P_PID, static_cast<id_t>(tid), WEXITED | WNOWAIT | WNOHANG | __WALL}, found);
  return found;
}

child_report reap_stop(pid_t tid) {
  child_report found;
  kernel_wait({P_PID, static_cast<id_t>(tid), WSTOPPED | WNOHANG | __WALL}, found);
  return found;
}

long blocking_call(long number, std::uint64_t first, std::uint64_t second, std::uint64_t third,
                   std::uint64_t fourth, std::uint64_t fifth) {
  int before = 0;
  pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &before);
  const long value = direct_call(number, first, second, third, fourth, fifth);
  pthread_setcanceltype(before, nullptr);
  return value;
}

bool copy_from_caller(void* to, std::uint64_t from, std::size_t size) {
  return copy_checked(process_vm_readv, to, from, size);
}

bool copy_to_caller(std::uint64_t to, const void* from, std::size_t size) {
  return copy_checked(process_vm_writev, const_cast<void*>(from), to, size);
}

}  // namespace bts::emulation
