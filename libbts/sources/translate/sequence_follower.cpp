// SPDX-License-Identifier: MIT
#include "sources/translate/sequence_follower.hpp"

#include <linux/rseq.h>

#include <utility>

namespace bts::translate {
namespace {

// For `mov qword [memory], register` and `mov qword [memory], number`.
std::optional<std::uint64_t> value_stored_by(const instruction& store, const registers& regs) {
  const ZydisDecodedInstruction& zydis = store.zydis;
  if (zydis.mnemonic != ZYDIS_MNEMONIC_MOV || zydis.operand_width != 64 ||
      !store.has_memory_operand() || (zydis.attributes & ZYDIS_ATTRIB_HAS_SEGMENT_GS)) {
    return std::nullopt;
  }
  if (zydis.opcode == 0xc7) return zydis.raw.imm[0].value.u;
  if (zydis.opcode != 0x89) return std::nullopt;
  const std::uint64_t by_number[] = {regs.rax, regs.rcx, regs.rdx, regs.rbx, regs.rsp, regs.rbp,
                                     regs.rsi, regs.rdi, regs.r8,  regs.r9,  regs.r10, regs.r11,
                                     regs.r12, regs.r13, regs.r14, regs.r15};
  return by_number[zydis.raw.rex.R << 3 | zydis.raw.modrm.reg];
}

// The sequence that begins right after `store`, which the stopped thread is about to run, if that
// stores the address of its descriptor. A malformed one is left for the kernel to punish.
std::optional<announced_sequence> find_announced_sequence(const traced_thread& thread,
                                                          const instruction& store,
                                                          std::uint32_t signature) {
  const process_memory& memory = thread.space->memory;
  const auto address = value_stored_by(store, thread.task.regs());
  const auto stated = address ? memory.read_value<rseq_cs>(*address) : std::nullopt;
  if (!stated) return std::nullopt;
  const address_range section{stated->start_ip, stated->start_ip + stated->post_commit_offset};
  if (stated->version != 0 || stated->flags != 0 || !section.contains(store.next()) ||
      section.end > end_of_user_space || section.contains(stated->abort_ip) ||
      memory.read_value<std::uint32_t>(stated->abort_ip - sizeof signature) != signature) {
    return std::nullopt;
  }
  return announced_sequence{store.address, *address, section, stated->abort_ip, signature};
}

}  // namespace

// A store that traps in a copy has not done what it did when that was made.
bool sequence_follower::make_copy(space_translation& space, std::uint64_t trap) {
  constexpr std::uint64_t least_lap = 1024;  // The end of each aborts a sequence.
  code_cache& cache = space.cache();
  const std::uint64_t watermark = thread_.options.watermark;
  if (cache.has_given_up_sequences() || cache.sequence_at(trap) != nullptr ||
      !thread_.space->watchpoints.empty() || (watermark != 0 && watermark < least_lap)) {
    return false;
  }
  const instruction* store = native_.fetch();
  const auto found = store != nullptr
                         ? find_announced_sequence(thread_, *store, native_.rseq().signature())
                         : std::nullopt;
  if (!found) return false;
  space.make_room(thread_);
  return cache.add_sequence(*found);
}

void sequence_follower::give_up_copies_if_stepping() {
  if (!std::exchange(must_step_, false) && !native_.rseq().inside()) return;
  auto* space = static_cast<space_translation*>(thread_.space->extension.get());
  if (space == nullptr || space->cache().has_given_up_sequences()) return;
  thread_.halt_others(halting::every_thread);
  space->cache().give_up_sequences();
}

void sequence_follower::note_end_of_lap(const thread_buffer& buffer) {
  constexpr unsigned most_laps_lost = 8;  // By then the thread has moved to its longest laps.
  const bool is_lost =
      interrupted_ != nullptr && buffer.has_spent_half_a_lap_in(interrupted_->original.section);
  laps_lost_ = is_lost ? laps_lost_ + 1 : 0;
  must_step_ |= laps_lost_ > most_laps_lost;
}

// The kernel does not tell where it struck, so the copy notes its progress.
void sequence_follower::before_recovery(space_translation& space, const control_block& control) {
  tracee& task = thread_.task;
  const offset at = space.memory().offset_of(task.pc());
  const sequence_copy* copy = space.cache().sequence_at(task.pc());
  interrupted_ = copy != nullptr && copy->is_interrupted_at(at) ? copy : nullptr;
  const auto noted = static_cast<offset>(control.sequence_progress);
  if (interrupted_ != nullptr && at == copy->abort_trap && copy->is_interrupted_at(noted))
    task.set_pc(space.memory().address(noted));
}

bool sequence_follower::after_recovery(const space_translation& space, control_block& control) {
  // The kernel would look at the copy's descriptor later, when the cache may be gone.
  if (std::exchange(control.sequence_progress, 0) != 0) {
    const process_memory& memory = thread_.space->memory;
    const std::uint64_t field = native_.rseq().announcement_address();
    if (space.memory().range().contains(memory.read_value<std::uint64_t>(field).value_or(0)))
      (void)memory.write_value(field, std::uint64_t{0});
  }
  if (interrupted_ == nullptr) return false;

  // The stop has taken the thread off its processor. A branch under way may have left the sequence.
  const announced_sequence& original = interrupted_->original;
  tracee& task = thread_.task;
  if (task.last_stop() != stop_kind::exiting && original.section.contains(task.pc())) {
    thread_.add_event(rseq_aborted{task.pc(), original.abort_handler});
    task.set_pc(original.abort_handler);
  }
  return true;
}

}  // namespace bts::translate
