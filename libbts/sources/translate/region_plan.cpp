// SPDX-License-Identifier: MIT
#include "sources/translate/region_plan.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "sources/translate/relocator.hpp"
#include "x86/decoding_memo.hpp"

namespace bts::translate {
namespace {

using treatment = planned_instruction::treatment;

// It holds only facts about x86, so all processes can share it.
thread_local decoding_memo memo;

// This is faster than memmem, since it has no branch that depends on the code.
bool contains_word(std::span<const std::uint8_t> code, std::uint32_t wanted) {
  bool found = false;
#pragma GCC unroll 8
  for (std::size_t at = 0; at + sizeof wanted <= code.size(); ++at)
    found |= std::memcmp(&code[at], &wanted, sizeof wanted) == 0;
  return found;
}

bool reads_or_loads_gs(const ZydisDecodedInstruction& zydis) {
  constexpr std::uint8_t gs = 5;
  switch (zydis.mnemonic) {
    case ZYDIS_MNEMONIC_RDGSBASE:
    case ZYDIS_MNEMONIC_WRGSBASE:
    case ZYDIS_MNEMONIC_LGS:
      return true;
    case ZYDIS_MNEMONIC_MOV:
      return zydis.opcode == 0x8e && zydis.raw.modrm.reg == gs;
    case ZYDIS_MNEMONIC_POP:
      return zydis.opcode == 0xa9;
    default:
      return false;
  }
}

// Rare instructions are left to the processor, which is slow but needs no argument.
bool can_translate(const instruction& decoded) {
  const ZydisDecodedInstruction& zydis = decoded.zydis;
  if (reads_or_loads_gs(zydis) || (zydis.address_width == 32 && is_rip_relative(decoded)))
    return false;
  if (zydis.attributes & ZYDIS_ATTRIB_HAS_SEGMENT_GS) return can_rebase_from_gs(decoded);
  switch (decoded.effect) {
    case flow::straight:
      // Moving a RIP-relative operand can take one more byte.
      return !zydis.raw.imm[0].is_relative && zydis.mnemonic != ZYDIS_MNEMONIC_HLT &&
             zydis.mnemonic != ZYDIS_MNEMONIC_UD2 &&
             (zydis.length < max_instruction_length ||
              !(zydis.attributes & ZYDIS_ATTRIB_IS_RELATIVE));
    case flow::branch:
      // Processors differ on what an operand-size prefix does to a branch.
      return !decoded.is_far() &&
             (!(zydis.attributes & ZYDIS_ATTRIB_HAS_OPERANDSIZE) || zydis.raw.rex.W) &&
             is_canonical(decoded.target);
    case flow::system_call:
      return zydis.mnemonic == ZYDIS_MNEMONIC_SYSCALL && zydis.length == 2;
    default:
      return false;
  }
}

bool is_direct_jump(const planned_instruction& planned) {
  const branch_kind kind = planned.decoded.kind;
  return planned.how == treatment::translate &&
         (kind == branch_kind::conditional || kind == branch_kind::jump);
}

}  // namespace

const code_pages::window& code_pages::around(std::uint64_t pc, code_source& code) {
  const std::uint32_t rseq_signature = code.rseq_signature;
  std::unique_ptr<window>& slot = windows_[pc / page_size % windows_.size()];
  if (!slot) slot = std::make_unique<window>();
  window& held = *slot;
  const std::uint64_t start = page_floor(pc);
  const std::size_t size = std::min<std::uint64_t>(held.code.size(), code.range.end - start);
  if (held.wanted.start == start && held.size == size && held.rseq_signature == rseq_signature) {
    return held;
  }
  held.wanted = {start, start + size};
  held.size = code.read(start, std::span(held.code).first(size));
  held.rseq_signature = rseq_signature;
  held.has_rseq_signature = contains_word(std::span(held.code).first(held.size), rseq_signature);
  return held;
}

void code_pages::forget(address_range changed) {
  for (const std::unique_ptr<window>& held : windows_) {
    if (held && held->wanted.overlaps(changed)) held->size = 0;
  }
}

bool planned_instruction::is_call() const {
  return how == treatment::translate &&
         (decoded.kind == branch_kind::call || decoded.kind == branch_kind::indirect_call);
}

bool planned_instruction::goes_on() const {
  return how == treatment::translate &&
         (decoded.effect != flow::branch || decoded.kind == branch_kind::conditional || is_call());
}

void region_plan::build(code_source& code, std::uint64_t root, const limits& bounds) {
  code_ = &code;
  bounds_ = &bounds;
  found_.clear();
  pool_.reserve(bounds.most_instructions);
  window_ = nullptr;
  if (code.can_change) pages_.forget(code.range);
  has_rseq_signature_ = false;
  index_.assign(std::bit_ceil(4 * bounds.most_instructions), 0);

  // Nearest first, so that a budget cuts off the far and cold parts.
  pending_.assign(1, root);
  for (std::size_t next = 0; next < pending_.size();) follow(pending_[next++]);
  sorted_ = found_;
  const auto address = [](const planned_instruction* planned) { return planned->decoded.address; };
  // Runs of it are in order already, which suits a merge sort.
  if (!std::ranges::is_sorted(sorted_, {}, address)) std::ranges::stable_sort(sorted_, {}, address);
  mark_entries();
}

void region_plan::follow(std::uint64_t pc) {
  while (found_.size() < bounds_->most_instructions && code_->range.contains(pc) &&
         find(pc) == nullptr && !bounds_->is_translated(pc)) {
    const planned_instruction* planned = plan_one(pc);
    if (planned == nullptr) return;
    const std::uint64_t target = planned->decoded.target;
    if (is_direct_jump(*planned) && std::max(target, pc) - std::min(target, pc) <= bounds_->reach)
      pending_.push_back(target);
    if (!planned->goes_on()) return;
    pc = planned->decoded.next();
  }
}

planned_instruction* region_plan::plan_one(std::uint64_t pc) {
  if (pool_.size() == found_.size()) pool_.emplace_back();
  planned_instruction& planned = pool_[found_.size()];
  const auto code = code_at(pc);
  const bool has_breakpoint = code_->has_breakpoint(pc);
  const auto wire = has_breakpoint ? code_->tripwire_at(pc) : std::nullopt;
  if (found_.empty()) tripwire_ = wire;
  if (wire && !found_.empty()) return nullptr;
  if (has_breakpoint && !wire) {
    planned.how = treatment::breakpoint;
  } else if (memo.decode(code, pc, planned.decoded) && can_translate(planned.decoded)) {
    planned.how = treatment::translate;
    std::memcpy(planned.code.data(), code.data(), planned.code.size());
    if (planned.is_call() && !found_.empty() && bounds_->is_shared_call(planned.decoded)) {
      return nullptr;
    }
    code_->observe(pc, planned.bytes());
  } else {
    planned.how = treatment::leave_native;
  }
  planned.decoded.address = pc;
  planned.jumped_to = planned.called = planned.continued_at = false;
  found_.push_back(&planned);
  index_[slot_of(pc)] = static_cast<std::uint16_t>(found_.size());
  return &planned;
}

std::span<const std::uint8_t> region_plan::code_at(std::uint64_t pc) {
  if (window_ == nullptr || window_->wanted.start != page_floor(pc)) {
    window_ = &pages_.around(pc, *code_);
    has_rseq_signature_ |= window_->has_rseq_signature;
  }
  return std::span(window_->code)
      .first(window_->size)
      .subspan(std::min(pc % page_size, window_->size));
}

std::size_t region_plan::slot_of(std::uint64_t address) const {
  const std::size_t mask = index_.size() - 1;
  std::size_t slot = address & mask;
  while (index_[slot] != 0 && pool_[index_[slot] - 1].decoded.address != address) {
    slot = (slot + 1) & mask;
  }
  return slot;
}

planned_instruction* region_plan::find(std::uint64_t address) const {
  const std::uint16_t number = index_[slot_of(address)];
  return number != 0 ? found_[number - 1] : nullptr;
}

void region_plan::mark_entries() {
  for (std::size_t i = 0; i < sorted_.size(); ++i) {
    const planned_instruction& planned = *sorted_[i];
    if (planned.how != treatment::translate) continue;
    const instruction& decoded = planned.decoded;
    if (decoded.target != 0) {
      if (planned_instruction* target = find(decoded.target)) {
        (planned.is_call() ? target->called : target->jumped_to) = true;
      }
    }
    const bool adjacent =
        i + 1 < sorted_.size() && sorted_[i + 1]->decoded.address == decoded.next();
    if (!planned.goes_on() ||
        (adjacent && !planned.is_call() && decoded.effect != flow::system_call)) {
      continue;
    }
    if (planned_instruction* next = find(decoded.next())) {
      (planned.is_call() ? next->jumped_to : next->continued_at) = true;
    }
  }
}

address_range region_plan::extent() const {
  address_range covered{sorted_.front()->decoded.address, 0};
  for (const planned_instruction* planned : sorted_) {
    const bool decoded = planned->how == treatment::translate;
    covered.end =
        std::max(covered.end, decoded ? planned->decoded.next() : planned->decoded.address + 1);
  }
  return covered;
}

}  // namespace bts::translate
