// SPDX-License-Identifier: MIT
#include "process/injector.hpp"

#include <sys/wait.h>

#include <algorithm>
#include <cstring>

#include "support/errors.hpp"
#include "support/proc_files.hpp"

namespace bts {

result<std::uint64_t> find_system_call_instruction(pid_t tid, const process_memory& memory) {
  std::vector<maps_entry> entries = BTS_TRY(read_maps(tid));
  std::erase_if(entries, [](const maps_entry& entry) {
    return !entry.executable || entry.writable || entry.shared;
  });
  std::stable_partition(entries.begin(), entries.end(),
                        [](const maps_entry& entry) { return entry.path == "[vdso]"; });
  for (const maps_entry& entry : entries) {
    for (std::uint64_t page = entry.range.start; page < entry.range.end; page += page_size) {
      std::array<std::uint8_t, page_size> buffer;
      const auto code = memory.read(page, buffer);
      if (const void* found =
              memmem(code.data(), code.size(), system_call_code.data(), system_call_code.size())) {
        return page + (static_cast<const std::uint8_t*>(found) - code.data());
      }
    }
  }
  return make_error(error_code::unsupported, "the program has no system call instruction");
}

injector::injector(tracee& thread, const process_memory& memory, const syscall_policy& policy,
                   std::uint64_t instruction_address)
    : thread_(thread),
      memory_(memory),
      policy_(policy),
      instruction_address_(instruction_address),
      saved_regs_(thread.regs()) {}

injector::~injector() {
  if (!lent_contents_.empty()) (void)memory_.write(lent_address_, lent_contents_);
  if (!saved_mask_) return;
  thread_.edit_regs() = saved_regs_;
  (void)thread_.flush();
  (void)thread_.set_blocked_signals(*saved_mask_);
  if (saved_dispatch_) (void)write_dispatch(thread_, *saved_dispatch_);
  if (passed_a_stop_) (void)thread_.interrupt();
}

result<std::uint64_t> injector::lend_stack(std::span<const std::uint8_t> contents) {
  if (!lent_contents_.empty()) BTS_TRY(memory_.write(lent_address_, lent_contents_));
  lent_address_ =
      (stack_pointer(saved_regs_) - red_zone_bytes - contents.size()) & ~std::uint64_t{15};
  lent_contents_.resize(contents.size());
  lent_contents_.resize(memory_.read(lent_address_, lent_contents_).size());
  BTS_TRY(memory_.write(lent_address_, contents));
  return lent_address_;
}

system_call injector::describe(long number, const syscall_arguments& arguments) const {
  return {number, arguments, instruction_address_ + system_call_code.size()};
}

result<void> injector::check(const char* name, long number,
                             const syscall_arguments& arguments) const {
  if (policy_.allows(describe(number, arguments))) return {};
  return make_error(error_code::unsupported, std::string("its seccomp filter may forbid ") + name);
}

result<void> injector::prepare() {
  if (policy_.dispatches()) {
    const auto dispatch = read_dispatch(thread_);
    if (!dispatch || !write_dispatch(thread_, {})) {
      return make_error(error_code::unsupported,
                        "it uses syscall user dispatch, which a tracer can suspend only from "
                        "Linux 6.4 on");
    }
    saved_dispatch_ = *dispatch;
  }
  saved_mask_ = BTS_TRY(thread_.blocked_signals());
  // An older kernel does not tell whether a thread that we attach to uses dispatch. It would
  // forget the program's handler if it had to raise SIGSYS while that is blocked.
  return thread_.set_blocked_signals(~signal_bit(SIGSYS) | *saved_mask_);
}

result<std::uint64_t> injector::call(const char* name, long number,
                                     const syscall_arguments& arguments) {
  BTS_TRY(check(name, number, arguments));
  if (!saved_mask_) BTS_TRY(prepare());
  aim_at_call(thread_.edit_regs(), describe(number, arguments));
  BTS_TRY(run_to_call_stop());
  BTS_TRY(run_to_call_stop());
  const long value = syscall_result(thread_.regs(), false);
  if (!is_failure(value)) return static_cast<std::uint64_t>(value);
  error failure = errno_error(std::string(name) + " failed in it", static_cast<int>(-value));
  failure.code = error_code::unsupported;
  return failure;
}

result<void> injector::run_to_call_stop() {
  for (int signal = 0; !thread_.was_killed();) {
    BTS_TRY(thread_.resume(PTRACE_SYSCALL, signal));
    // The status of a dying thread is left for the session.
    const auto status = thread_.was_killed() ? std::nullopt : thread_.peek();
    const stop_kind kind = status ? classify(*status) : stop_kind::gone;
    if (kind == stop_kind::gone || kind == stop_kind::exiting || kind == stop_kind::exec) break;
    if (thread_.reap() != status) {
      (void)thread_.request(PTRACE_CONT, 0, nullptr, "resume");  // That was its exit stop.
      break;
    }
    if (!BTS_TRY(thread_.note_stop(*status))) break;
    if (kind == stop_kind::system_call) return {};
    if (kind == stop_kind::signal && is_fault(thread_.signal_info())) {
      return make_error(error_code::unsupported, "it can't make system calls for us");
    }
    passed_a_stop_ = true;
    signal = kind == stop_kind::signal ? WSTOPSIG(*status) : 0;
    // Blocking a SIGSYS that somebody has sent makes the kernel queue it again.
    if (signal == SIGSYS) BTS_TRY(thread_.set_blocked_signals(~signal_set{0}));
  }
  thread_.note_killed();
  return errno_error("the thread was killed", ESRCH);
}

}  // namespace bts
