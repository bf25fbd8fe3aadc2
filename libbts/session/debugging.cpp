// SPDX-License-Identifier: MIT
// bts::session's calls for registers, memory, breakpoints and watchpoints.
#include <elf.h>
#include <sys/uio.h>

#include <cstddef>
#include <cstring>

#include "session/implementation.hpp"
#include "support/errors.hpp"

namespace bts {
namespace {

// With the tile registers of AMX, the XSAVE area has 11008 bytes.
constexpr std::size_t most_vector_bytes = 16384;

// A running thread takes up new watchpoints, and guards its signal mask against traps, only at a
// stop.
void stop_briefly(thread_state& member) {
  for (traced_thread* thread : member.space->threads) {
    if (state_of(thread).may_be_in_user_code()) (void)thread->task.interrupt();
  }
}

}  // namespace

result<registers> session::get_registers(pid_t tid) {
  return BTS_TRY(state_->paused_thread(tid))->task.regs();
}

result<void> session::set_registers(pid_t tid, const registers& values) {
  thread_state& thread = *BTS_TRY(state_->paused_thread(tid));
  const std::uint64_t from = thread.task.regs().rip;
  const std::uint64_t stack_pointer = thread.task.regs().rsp;
  BTS_TRY(thread.task.store_regs(values));
  if (values.rip == from && values.rsp == stack_pointer) return {};
  if (values.rip != from) thread.passed_breakpoint = {};
  thread.add_event(pc_moved{from, values.rip});
  return {};
}

result<bytes> session::get_vector_state(pid_t tid) {
  const thread_state& thread = *BTS_TRY(state_->paused_thread(tid));
  const tracee& task = thread.task;
  bytes state(most_vector_bytes);
  iovec where{state.data(), state.size()};
  if (!task.request(PTRACE_GETREGSET, NT_X86_XSTATE, &where, "read the vector registers of")) {
    BTS_TRY(task.request(PTRACE_GETREGSET, NT_PRFPREG, &where, "read the vector registers of"));
  }
  state.resize(where.iov_len);
  if (const auto& extension = thread.space->extension) {
    // The x87 unit remembers where its last instruction was.
    std::uint8_t* const field = &state[offsetof(user_fpregs_struct, rip)];
    std::uint64_t address = 0;
    std::memcpy(&address, field, sizeof address);
    address = extension->original_address(address);
    std::memcpy(field, &address, sizeof address);
  }
  return state;
}

result<void> session::set_vector_state(pid_t tid, std::span<const std::uint8_t> state) {
  const tracee& task = BTS_TRY(state_->paused_thread(tid))->task;
  iovec where{const_cast<std::uint8_t*>(state.data()), state.size()};
  const int set = state.size() > sizeof(user_fpregs_struct) ? NT_X86_XSTATE : NT_PRFPREG;
  BTS_TRY(task.request(PTRACE_SETREGSET, set, &where, "set the vector registers of"));
  return {};
}

result<siginfo_t> session::get_signal_info(pid_t tid) {
  const thread_state& thread = *BTS_TRY(state_->paused_thread(tid));
  if (thread.reported_signal != 0) return thread.task.signal_info();
  // Other stops look as ptrace shows them, whatever signal the source used to bring them about.
  siginfo_t info{.si_signo = SIGTRAP, .si_code = SI_KERNEL};
  return info;
}

result<void> session::set_signal_info(pid_t tid, const siginfo_t& info) {
  return BTS_TRY(state_->paused_thread(tid))->task.set_signal_info(info);
}

result<std::size_t> session::read_memory(pid_t tid, std::uint64_t address,
                                         std::span<std::uint8_t> out) {
  const address_space& space = *BTS_TRY(state_->live_thread(tid))->space;
  const std::size_t count = space.breakpoints.read(address, out).size();
  if (count > 0 || out.empty()) return count;
  return make_error(error_code::not_found, "can't read memory at " + hex(address));
}

result<void> session::write_memory(pid_t tid, std::uint64_t address,
                                   std::span<const std::uint8_t> data) {
  address_space& space = *BTS_TRY(state_->live_thread(tid))->space;
  auto written = space.breakpoints.write(address, data);
  space.code.rewritten({address, address + data.size()});
  return written;
}

result<void> session::add_breakpoint(pid_t tid, std::uint64_t address) {
  thread_state& thread = *BTS_TRY(state_->live_thread(tid));
  if (!thread.is_recorded() && !runs_in_place(source())) {
    return make_error(error_code::unsupported,
                      "the source has given up on thread " + std::to_string(tid) +
                          ", and can't stop it at breakpoints",
                      "use the auto source");
  }
  if (thread.space->breakpoints.empty() && runs_in_place(source())) stop_briefly(thread);
  BTS_TRY(thread.space->breakpoints.add(address));
  if (thread.space->extension) thread.space->extension->breakpoint_added(address);
  return {};
}

// Translated code is left to stop there for nothing once more: debuggers remove breakpoints at
// every stop, only to add them again.
result<void> session::remove_breakpoint(pid_t tid, std::uint64_t address) {
  address_space& space = *BTS_TRY(state_->live_thread(tid))->space;
  for (traced_thread* thread : space.threads) {
    auto& passed = state_of(thread).passed_breakpoint;
    if (passed.pc == address) passed = {};
  }
  return space.breakpoints.remove(address);
}

result<void> session::add_watchpoint(pid_t tid, std::uint64_t address, std::size_t size,
                                     watch_kind kind) {
  thread_state& thread = *BTS_TRY(state_->live_thread(tid));
  BTS_TRY(thread.space->watchpoints.add(address, size, kind));
  stop_briefly(thread);
  return {};
}

result<void> session::remove_watchpoint(pid_t tid, std::uint64_t address, std::size_t size,
                                        watch_kind kind) {
  return BTS_TRY(state_->live_thread(tid))->space->watchpoints.remove(address, size, kind);
}

std::vector<std::shared_ptr<const code_mapping>> session::code_mappings(pid_t tid) const {
  const auto thread = state_->live_thread(tid);
  if (!thread) return {};
  return (*thread)->space->code.mappings();
}

}  // namespace bts
