// SPDX-License-Identifier: MIT
#include "process/injector.hpp"

#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "support/errors.hpp"
#include "support/proc_files.hpp"

namespace bts {
namespace {

error refusal_to_call() {
  return make_error(error_code::unsupported, "it can't make system calls for us");
}

}  // namespace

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
  if (owes_stop_signal_) syscall(SYS_tkill, thread_.tid(), SIGSTOP);
  if (passed_a_stop_) (void)thread_.interrupt();
}

result<std::uint64_t> injector::lend_stack(std::span<const std::uint8_t> contents) {
  const std::uint64_t end =
      lent_contents_.empty() ? stack_pointer(saved_regs_) - red_zone_bytes : lent_address_;
  const std::uint64_t address = (end - contents.size()) & ~std::uint64_t{15};
  bytes replaced(end - address);
  if (memory_.read(address, replaced).size() < replaced.size())
    return make_error(error_code::unsupported, "its stack has no room to lend");
  lent_contents_.insert(lent_contents_.begin(), replaced.begin(), replaced.end());
  lent_address_ = address;
  BTS_TRY(memory_.write(address, contents));
  return address;
}

system_call injector::describe(long number, const syscall_arguments& arguments) const {
  return {number, arguments,
          runner_ ? runner_->after_call() : instruction_address_ + system_call_code.size()};
}

void injector::use(call_runner runner) {
  if (!policy_.looks_at_address()) runner_ = runner;
}

void injector::start_over() {
  runner_.reset();
  std::erase_if(queue_, [](const queued_call& each) { return each.call.number != SYS_close; });
}

void injector::queue(const char* name, long number, const syscall_arguments& arguments) {
  queue_.push_back({name, {number, arguments}});
}

void injector::queue_close(std::uint64_t descriptor) {
  queue("close", SYS_close, {descriptor});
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
  queue(name, number, arguments);
  const std::vector<queued_call> calls = std::exchange(queue_, {});
  const auto close_from = [&](std::size_t first) {
    for (const queued_call& left : std::span(calls).subspan(first)) {
      if (left.call.number == SYS_close && check(left.name, SYS_close, left.call.arguments))
        (void)run_one_by_one({&left, 1});
    }
  };
  for (const queued_call& each : calls) {
    if (auto allowed = check(each.name, each.call.number, each.call.arguments); !allowed) {
      close_from(0);
      return allowed.error();
    }
  }
  const auto [last, value] = BTS_TRY(runner_ ? run_in_runner(calls) : run_one_by_one(calls));
  if (!is_failure(value)) return static_cast<std::uint64_t>(value);
  close_from(last + 1);
  error failure =
      errno_error(std::string(calls[last].name) + " failed in it", static_cast<int>(-value));
  failure.code = error_code::unsupported;
  return failure;
}

result<injector::outcome> injector::run_one_by_one(std::span<const queued_call> calls) {
  if (!saved_mask_) BTS_TRY(prepare());
  for (std::size_t index = 0;; ++index) {
    const auto& [number, arguments] = calls[index].call;
    aim_at_call(thread_.edit_regs(),
                {number, arguments, instruction_address_ + system_call_code.size()});
    BTS_TRY(run_past_other_stops(PTRACE_SYSCALL));
    BTS_TRY(run_past_other_stops(PTRACE_SYSCALL));
    const long value = syscall_result(thread_.regs(), false);
    if (is_failure(value) || index + 1 == calls.size()) return outcome{index, value};
  }
}

result<injector::outcome> injector::run_in_runner(std::span<const queued_call> calls) {
  std::vector<call_runner::listed_call> list;
  for (const queued_call& each : calls) list.push_back(each.call);
  const auto address = lend_stack(
      {reinterpret_cast<const std::uint8_t*>(list.data()), list.size() * sizeof list.front()});
  if (!address) return run_one_by_one(calls);
  if (!saved_mask_) BTS_TRY(prepare());
  runner_->aim(thread_.edit_regs(), *address, list.size());
  BTS_TRY(run_to_end_of_runner());
  const std::size_t left =
      std::clamp<std::size_t>(call_runner::calls_left(thread_.regs()), 1, list.size());
  return outcome{list.size() - left, syscall_result(thread_.regs(), false)};
}

// The kernel would forget the program's handler if SIGSEGV were blocked when the runner faults. So
// one that somebody has sent can come first. It is kept, and queued again at the end.
result<void> injector::run_to_end_of_runner() {
  const auto set_blocked = [&](bool blocks) -> result<void> {
    const signal_set others = BTS_TRY(thread_.blocked_signals()) & ~signal_bit(SIGSEGV);
    return thread_.set_blocked_signals(others | (blocks ? signal_bit(SIGSEGV) : 0));
  };
  BTS_TRY(set_blocked(false));
  std::optional<siginfo_t> sent;
  for (;;) {
    BTS_TRY(run_past_other_stops(PTRACE_CONT));
    if (thread_.faulted() && thread_.pc() == runner_->end()) break;
    if (sent && is_fault(thread_.signal_info())) return refusal_to_call();
    sent = thread_.signal_info();
  }
  BTS_TRY(set_blocked(true));
  if (!sent) return {};
  const registers at_end = thread_.regs();
  BTS_TRY(thread_.set_signal_info(*sent));
  aim_at_call(thread_.edit_regs(),
              {SYS_close, {UINT32_MAX}, instruction_address_ + system_call_code.size()});
  BTS_TRY(run_past_other_stops(PTRACE_SYSCALL, SIGSEGV));
  BTS_TRY(run_past_other_stops(PTRACE_SYSCALL));
  thread_.edit_regs() = at_end;
  return {};
}

result<void> injector::run_past_other_stops(__ptrace_request request, int signal) {
  while (!thread_.was_killed()) {
    BTS_TRY(thread_.resume(request, signal));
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
    const bool has_signal = thread_.last_stop() == stop_kind::signal;
    if (has_signal && request == PTRACE_CONT && WSTOPSIG(*status) == SIGSEGV) return {};
    if (has_signal && is_fault(thread_.signal_info())) return refusal_to_call();
    signal = 0;
    if (thread_.withhold_stop_signal()) continue;
    if (puts_off_stop_signal_ && has_signal && WSTOPSIG(*status) == SIGSTOP) {
      owes_stop_signal_ = true;
      continue;
    }
    passed_a_stop_ = true;
    if (has_signal) signal = WSTOPSIG(*status);
    // Blocking a SIGSYS that somebody has sent makes the kernel queue it again.
    if (signal == SIGSYS) {
      const signal_set blocked = BTS_TRY(thread_.blocked_signals());
      BTS_TRY(thread_.set_blocked_signals(blocked | signal_bit(SIGSYS)));
    }
  }
  thread_.note_killed();
  return errno_error("the thread was killed", ESRCH);
}

}  // namespace bts
