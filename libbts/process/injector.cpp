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
      if (const void* found = memmem(code.data(), code.size(), "\x0f\x05", 2)) {
        return page + (static_cast<const std::uint8_t*>(found) - code.data());
      }
    }
  }
  return make_error(error_code::unsupported, "the program has no system call instruction");
}

injector::injector(tracee& thread, const process_memory& memory, const call_policy& policy,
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
  if (passed_a_stop_ && !dying_) (void)thread_.interrupt();
}

result<std::uint64_t> injector::lend_stack(std::span<const std::uint8_t> contents) {
  constexpr std::uint64_t red_zone = 128;
  lent_address_ = (saved_regs_.rsp - red_zone - contents.size()) & ~std::uint64_t{15};
  lent_contents_.resize(contents.size());
  lent_contents_.resize(memory_.read(lent_address_, lent_contents_).size());
  BTS_TRY(memory_.write(lent_address_, contents));
  return lent_address_;
}

result<void> injector::check(const char* name, long number,
                             std::array<std::uint64_t, 6> arguments) const {
  if (policy_.allows({number, arguments, instruction_address_ + 2})) return {};
  return make_error(error_code::unsupported, std::string("its seccomp filter may forbid ") + name);
}

result<std::uint64_t> injector::call(const char* name, long number,
                                     std::array<std::uint64_t, 6> arguments) {
  if (dying_) return errno_error("the thread was killed", ESRCH);
  BTS_TRY(check(name, number, arguments));
  if (!saved_mask_) {
    saved_mask_ = BTS_TRY(thread_.blocked_signals());
    BTS_TRY(thread_.set_blocked_signals(~signal_set{0}));
  }
  registers& regs = thread_.edit_regs();
  regs.rip = instruction_address_;
  regs.rax = number;
  regs.orig_rax = -1;
  regs.eflags &= ~0x100ULL;
  std::tie(regs.rdi, regs.rsi, regs.rdx, regs.r10, regs.r8, regs.r9) = std::tuple_cat(arguments);
  BTS_TRY(run_to_call_stop());
  BTS_TRY(run_to_call_stop());

  const auto value = static_cast<long>(thread_.regs().rax);
  if (value >= 0 || value < -4095) return static_cast<std::uint64_t>(value);
  error failure = errno_error(std::string(name) + " failed in it", static_cast<int>(-value));
  failure.code = error_code::unsupported;
  return failure;
}

result<void> injector::run_to_call_stop() {
  for (int signal = 0;;) {
    BTS_TRY(thread_.resume(PTRACE_SYSCALL, signal));
    const auto status = thread_.peek();
    const stop_kind kind = status ? classify(*status) : stop_kind::gone;
    // The status of a dying thread is left for the session.
    dying_ = kind == stop_kind::gone || kind == stop_kind::exiting || kind == stop_kind::exec;
    if (dying_) return errno_error("the thread was killed", ESRCH);
    if (thread_.reap() != status) {
      dying_ = true;
      (void)thread_.request(PTRACE_CONT, 0, nullptr, "resume");
      return errno_error("the thread was killed", ESRCH);
    }
    BTS_TRY(thread_.note_stop(*status));
    if (kind == stop_kind::system_call) return {};
    if (kind == stop_kind::signal && is_fault(thread_.signal_info())) {
      return make_error(error_code::unsupported, "it can't make system calls for us");
    }
    passed_a_stop_ = true;
    signal = kind == stop_kind::signal ? WSTOPSIG(*status) : 0;  // Only SIGSTOP gets through.
  }
}

}  // namespace bts
