// SPDX-License-Identifier: MIT
#include <algorithm>
#include <string_view>
#include <unordered_map>

#include <bts/durations.hpp>
#include <bts/system_calls.hpp>

#include "analysis/machinery.hpp"
#include "analysis/syscall_cursor.hpp"
#include "x86/system_call.hpp"

namespace bts {
namespace {

constexpr std::uint64_t records_walked_for_caller = 1 << 14;

// Follows the stack, and visits each system call when the branch after it comes.
class syscall_locator final : public call_observer {
 public:
  syscall_locator(resolver& code, thread_id thread, sequence_range range,
                  const std::function<void(const located_syscall&)>& visit)
      : code_(code), calls_(code.source(), thread, range), visit_(visit) {}

  void on_branch(call_stack stack, const resolved_branch& taken) override {
    if (calls_.is_due(taken.sequence)) [[unlikely]]
      visit_until(taken.sequence, stack, taken.from);
    position_ = taken.to;
  }
  // A call that a signal cut short was made before the handler's frame came.
  void on_enter(call_stack stack, sequence_number now, bool resumed) override {
    const call_frame& frame = stack.back();
    if (frame.origin == frame_origin::signal && !resumed)
      visit_until(now, stack.first(stack.size() - 1), frame.call_site);
    position_ = frame.entry;
  }
  void on_leave(call_stack stack, sequence_number now, frame_end why) override {
    if (why == frame_end::lost || why == frame_end::still_open) visit_until(now, stack, position_);
  }

  void visit_until(sequence_number now, call_stack stack, const place* position) {
    if (!calls_.is_due(now)) return;
    located_syscall found = find_caller(stack, position);
    while (calls_.is_due(now)) {
      found.call = calls_.take();
      found.descriptor = descriptor_of(found.call);
      visit_(found);
    }
  }

 private:
  located_syscall find_caller(call_stack stack, const place* position) {
    const place* at = position;
    for (std::size_t index = stack.size(); at && index-- > 0 && !starts_main(*at);) {
      const auto [known, is_new] = own_depths_.try_emplace(at);
      if (is_new) known->second = own_inline_depth(code_, *at);
      if (known->second) return {.caller = at, .inline_depth = *known->second};
      // Only a later return shows the caller of an inferred frame.
      at = stack[index].call_site || index == 0 ? stack[index].call_site : stack[index - 1].entry;
    }
    return {.caller = position};
  }

  resolver& code_;
  syscall_cursor calls_;
  const std::function<void(const located_syscall&)>& visit_;
  const place* position_ = nullptr;
  std::unordered_map<const place*, std::optional<std::size_t>> own_depths_;
};

}  // namespace

void for_each_system_call(resolver& code, thread_id thread, sequence_range range,
                          const std::function<void(const located_syscall&)>& visit) {
  // A long trace has few system calls as a rule, so only the records shortly before them are
  // walked.
  syscall_cursor ahead(code.source(), thread, range);
  while (ahead.is_due(all_sequences.total)) {
    const sequence_number first = ahead.take().sequence;
    sequence_number last = first;
    while (ahead.is_due(last + 2 * records_walked_for_caller)) last = ahead.take().sequence;
    syscall_locator locator(code, thread, {first, last + 1}, visit);
    walk_calls(
        code, thread,
        {first - std::min(first, records_walked_for_caller), last + records_walked_for_caller},
        locator);
    locator.visit_until(all_sequences.total, {}, nullptr);
  }
}

std::optional<int> descriptor_of(const timed_syscall& call) {
  constexpr std::string_view names[] = {
      "read",       "write",      "readv",       "writev",      "pread64",      "pwrite64",
      "preadv",     "pwritev",    "preadv2",     "pwritev2",    "close",        "fstat",
      "lseek",      "ioctl",      "fcntl",       "fcntl64",     "flock",        "fsync",
      "fdatasync",  "ftruncate",  "fallocate",   "getdents64",  "sendfile",     "splice",
      "accept",     "accept4",    "connect",     "bind",        "listen",       "shutdown",
      "sendto",     "sendmsg",    "sendmmsg",    "recvfrom",    "recvmsg",      "recvmmsg",
      "setsockopt", "getsockopt", "getsockname", "getpeername", "dup",          "dup2",
      "dup3",       "epoll_ctl",  "epoll_wait",  "epoll_pwait", "epoll_pwait2", "io_uring_enter"};
  if (std::ranges::count(names, system_call_name(call.number, call.is_32_bit)) == 0)
    return std::nullopt;
  return static_cast<int>(call.arguments[0]);
}

bool was_cut_short(const timed_syscall& call) {
  return call.has_returned && asks_for_restart(call.result);
}

int error_of(const timed_syscall& call) {
  const bool has_failed = call.has_returned && is_failure(call.result) && !was_cut_short(call);
  return has_failed ? static_cast<int>(-call.result) : 0;
}

}  // namespace bts
