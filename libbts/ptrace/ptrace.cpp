// SPDX-License-Identifier: MIT
// <bts/ptrace.h>: glibc's conventions, and the short way for calls that are none of our business.
#include <sys/syscall.h>

#include <cerrno>
#include <climits>
#include <cstdarg>
#include <new>

#include <bts/ptrace.h>

#include "ptrace/driver_access.hpp"
#include "ptrace/ring_requests.hpp"
#include "ptrace/tracer_options.hpp"
#include "ptrace/waiting.hpp"
#include "sources/module/request.hpp"

namespace bts::emulation {
namespace {

// Turns a negated errno into glibc's result. A call that succeeds leaves errno alone.
template <typename Work>
long as_in_libc(Work work) {
  const int before = errno;
  long value = -ENOMEM;
  try {
    value = work();
  } catch (const std::bad_alloc&) {
    value = -ENOMEM;
  }
  errno = value < 0 ? static_cast<int>(-value) : before;
  return value < 0 ? -1 : value;
}

long serve_request(const ptrace_call& call) {
  const signal_block blocked;
  return driver_access(blocked)->request(call);
}

// For bts::kernel_ring. It makes no ring here, since its caller may not use our waits.
long serve_library_request(long number, pid_t tid, std::uint64_t address, std::uint64_t data) {
  const ptrace_call call{number, tid, address, data};
  if (is_inside_driver() || !is_driving()) return kernel_ptrace(call);
  const signal_block blocked;
  const driver_access threads(blocked);
  return threads->drives(tid) ? threads->request(call) : kernel_ptrace(call);
}

long make_request(const ptrace_call& call) {
  // A child of vfork shares the driver with its parent, and must not touch it.
  if (call.request == PTRACE_TRACEME || is_inside_driver()) return kernel_ptrace(call);
  if (call.request == PTRACE_BTS_CONFIG) route_requests_through(serve_library_request);
  const bool concerns_us = is_ring_request(call.request) || is_driving();
  const long answer = concerns_us ? serve_request(call) : kernel_ptrace(call);
  if (answer >= 0) note_options_set_by(call);
  return answer;
}

long wait_as_wait4(pid_t pid, int* status, int options, rusage* usage) {
  constexpr int known_options = WNOHANG | WUNTRACED | WCONTINUED | __WNOTHREAD | __WCLONE | __WALL;
  // The kernel is left to refuse what makes no sense.
  if (is_inside_driver() || !is_driving() || (options & ~known_options) || pid == INT_MIN) {
    int unwanted = 0;
    int* place = status != nullptr ? status : &unwanted;
    const long tid = blocking_call(SYS_wait4, pid, as_word(place), options, as_word(usage));
    if (tid > 0 && !is_inside_driver()) note_options_passed_on(static_cast<pid_t>(tid), *place);
    return tid;
  }
  const idtype_t type = pid == -1 ? P_ALL : pid > 0 ? P_PID : P_PGID;
  const wait_target target{type, static_cast<id_t>(pid > 0 ? pid : -pid), options | WEXITED};
  child_report found;
  if (const long failure = wait_for_child(target, found); failure || found.tid() == 0)
    return failure;
  const int wait_status = found.status();
  note_options_passed_on(found.tid(), wait_status);
  const bool copied = (!status || copy_to_caller(as_word(status), &wait_status, sizeof *status)) &&
                      (!usage || copy_to_caller(as_word(usage), &found.usage, sizeof *usage));
  return copied ? found.tid() : -EFAULT;
}

long wait_as_waitid(const wait_target& target, siginfo_t* info) {
  child_report found;
  if (is_inside_driver() || !is_driving()) {
    siginfo_t* place = info != nullptr ? info : &found.info;
    const long failure =
        blocking_call(SYS_waitid, target.type, target.id, as_word(place), target.options);
    if (failure < 0 || is_inside_driver()) return failure;
    found.info = *place;
  } else {
    if (const long failure = wait_for_child(target, found)) return failure;
    if (info && !copy_to_caller(as_word(info), &found.info, sizeof *info)) return -EFAULT;
  }
  if (found.tid() != 0) note_options_passed_on(found.tid(), found.status());
  return 0;
}

long wait_as_poll(pollfd* descriptors, nfds_t count, int timeout_ms) {
  if (is_inside_driver() || !has_driven()) {
    return blocking_call(SYS_poll, as_word(descriptors), count, timeout_ms);
  }
  // The kernel checks the arguments.
  const long checked = blocking_call(SYS_poll, as_word(descriptors), count, 0);
  return checked < 0 ? checked : wait_for_descriptors({descriptors, count}, timeout_ms);
}

}  // namespace
}  // namespace bts::emulation

using namespace bts::emulation;

long(bts_ptrace)(__ptrace_request request, ...) noexcept {
  va_list arguments;
  va_start(arguments, request);
  // Callers pass numbers that the enumeration lacks.
  ptrace_call call{static_cast<int>(request), va_arg(arguments, pid_t)};
  call.address = va_arg(arguments, std::uint64_t);
  call.data = va_arg(arguments, std::uint64_t);
  va_end(arguments);

  const bool peeks = call.request >= PTRACE_PEEKTEXT && call.request <= PTRACE_PEEKUSER;
  long word = 0;
  if (peeks) call.data = as_word(&word);
  const long answer = as_in_libc([&] { return make_request(call); });
  if (!peeks || answer < 0) return answer;
  errno = 0;
  return word;
}

pid_t bts_wait4(pid_t pid, int* status, int options, rusage* usage) {
  return static_cast<pid_t>(as_in_libc([&] { return wait_as_wait4(pid, status, options, usage); }));
}

pid_t bts_wait3(int* status, int options, rusage* usage) {
  return bts_wait4(-1, status, options, usage);
}

pid_t bts_waitpid(pid_t pid, int* status, int options) {
  return bts_wait4(pid, status, options, nullptr);
}

pid_t bts_wait(int* status) {
  return bts_wait4(-1, status, 0, nullptr);
}

int bts_waitid(idtype_t type, id_t id, siginfo_t* info, int options) {
  return static_cast<int>(as_in_libc([&] { return wait_as_waitid({type, id, options}, info); }));
}

int bts_poll(pollfd* descriptors, nfds_t count, int timeout_ms) {
  return static_cast<int>(as_in_libc([&] { return wait_as_poll(descriptors, count, timeout_ms); }));
}
