// SPDX-License-Identifier: MIT
#include "sources/module/request.hpp"

#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>

#include "support/errors.hpp"

namespace bts {
namespace {

std::atomic<request_router> router_in_use = nullptr;

long routed_request(long number, pid_t tid, const void* address, std::uint64_t data) {
  if (const request_router router = router_in_use) {
    return router(number, tid, reinterpret_cast<std::uint64_t>(address), data);
  }
  const long value = syscall(SYS_ptrace, number, tid, address, data);
  return value < 0 ? -errno : value;
}

// The kernel gives ESRCH before the module sees the request, and the module gives it too.
error explain_no_such_thread(pid_t tid) {
  const std::string thread = "thread " + std::to_string(tid);
  unsigned long message = 0;
  if (routed_request(PTRACE_GETEVENTMSG, tid, nullptr, reinterpret_cast<std::uint64_t>(&message)) ==
      0) {
    return {error_code::not_found, thread + " has no ring", "configure one first", ESRCH};
  }
  return {error_code::not_stopped, thread + " is not in a ptrace stop of the calling thread",
          "attach to it and wait for a stop", ESRCH};
}

}  // namespace

void route_requests_through(request_router router) {
  router_in_use = router;
}

result<std::uint64_t> module_request(long number, pid_t tid, const void* address,
                                     std::uint64_t data) {
  const long value = routed_request(number, tid, address, data);
  if (value >= 0) return static_cast<std::uint64_t>(value);
  const auto cause = static_cast<int>(-value);
  if (cause == ESRCH) return explain_no_such_thread(tid);
  // The library passes no size that is too small, which is the module's own reason for EIO.
  if (cause == EIO) {
    return error{error_code::unsupported, "the kernel module ptrace_bts is not loaded",
                 "load it with 'modprobe ptrace_bts', or use another source", EIO};
  }
  return errno_error("ptrace request " + std::to_string(number), cause);
}

}  // namespace bts
