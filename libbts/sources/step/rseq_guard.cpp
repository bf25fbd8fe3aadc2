// SPDX-License-Identifier: MIT
#include "sources/step/rseq_guard.hpp"

#include <linux/rseq.h>
#include <sys/syscall.h>

namespace bts {

std::uint64_t rseq_guard::announcement_address() {
  if (!announcement_) {
    __ptrace_rseq_configuration registered{};
    (void)thread_.task.request(PTRACE_GET_RSEQ_CONFIGURATION, sizeof registered, &registered,
                               "read the rseq area of");
    const std::uint64_t area = registered.rseq_abi_pointer;
    announcement_ = area == 0 ? 0 : area + offsetof(rseq, rseq_cs);
    signature_ = registered.signature;
  }
  return *announcement_;
}

std::uint32_t rseq_guard::signature() {
  return announcement_address() != 0 ? signature_ : customary_rseq_signature;
}

void rseq_guard::call_returned(const system_call& call) {
  if (call.number == SYS_rseq) announcement_.reset();
  if (call.number == SYS_membarrier) thread_.space->in_restartable_sequence = nullptr;
}

void rseq_guard::executed() {
  announcement_.reset();
  section_ = {};
}

void rseq_guard::moved(bool may_have_stored) {
  if (inside() && !section_.contains(thread_.task.pc())) leave();
  if (may_have_stored && !inside()) enter();
}

// The store that announces a sequence has to be the last instruction before it, since the kernel
// withdraws the announcement when it preempts a thread anywhere else.
void rseq_guard::enter() {
  address_space& space = *thread_.space;
  const std::uint64_t announcement = announcement_address();
  if (announcement == 0) return;
  const std::uint64_t address = space.memory.read_value<std::uint64_t>(announcement).value_or(0);
  if (address == 0) return;
  const auto sequence = space.memory.read_value<rseq_cs>(address);
  if (!sequence) return;
  const address_range section{sequence->start_ip,
                              sequence->start_ip + sequence->post_commit_offset};
  // A malformed one is left for the kernel to punish.
  if (!section.contains(thread_.task.pc()) || sequence->version != 0 ||
      space.memory.read_value<std::uint32_t>(sequence->abort_ip - 4) != signature_ ||
      !space.memory.write_value(announcement, std::uint64_t{0})) {
    return;
  }
  section_ = section;
  abort_address_ = sequence->abort_ip;
  const traced_thread* holder = space.in_restartable_sequence;
  if (holder == nullptr || holder->is_paused()) space.in_restartable_sequence = &thread_;
}

void rseq_guard::check_turn() {
  if (thread_.space->in_restartable_sequence != &thread_) abort();
}

void rseq_guard::abort() {
  const std::uint64_t pc = thread_.task.pc();
  if (section_.contains(pc)) {
    thread_.add_event(rseq_aborted{pc, abort_address_});
    thread_.task.set_pc(abort_address_);
  }
  leave();
}

void rseq_guard::leave() {
  section_ = {};
  const traced_thread*& holder = thread_.space->in_restartable_sequence;
  if (holder == &thread_) holder = nullptr;
}

}  // namespace bts
