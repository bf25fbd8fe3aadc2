// SPDX-License-Identifier: MIT
#include "x86/call_arguments.hpp"

#include <map>
#include <utility>

#include "x86/instruction.hpp"

namespace bts {
namespace {

class constant_registers {
 public:
  [[nodiscard]] std::optional<std::uint64_t> value_of(ZydisRegister name) const {
    const auto found = values_.find(name);
    return found == values_.end() ? std::nullopt : std::optional(found->second);
  }

  void run(const instruction& decoded) {
    const operand_list operands = decode_operands(decoded);
    const std::optional<std::uint64_t> value = value_moved(decoded, operands);
    for (const ZydisDecodedOperand& operand : operands)
      if (operand.type == ZYDIS_OPERAND_TYPE_REGISTER &&
          (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0)
        values_.erase(whole(operand.reg.value));
    if (value) values_[whole(operands.items[0].reg.value)] = *value;
  }

  // Those that a callee need not preserve.
  void forget_scratch() {
    std::erase_if(values_, [](const auto& entry) {
      return entry.first != ZYDIS_REGISTER_RBX && entry.first != ZYDIS_REGISTER_RBP &&
             (entry.first < ZYDIS_REGISTER_R12 || entry.first > ZYDIS_REGISTER_R15);
    });
  }

 private:
  static ZydisRegister whole(ZydisRegister part) {
    return ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, part);
  }

  // What a `mov` or a `lea` puts into a register.
  [[nodiscard]] std::optional<std::uint64_t> value_moved(const instruction& decoded,
                                                         const operand_list& operands) const {
    if (operands.count < 2) return std::nullopt;
    const ZydisDecodedOperand& to = operands.items[0];
    const ZydisDecodedOperand& from = operands.items[1];
    if (to.type != ZYDIS_OPERAND_TYPE_REGISTER || to.size < 32) return std::nullopt;
    if (decoded.zydis.mnemonic == ZYDIS_MNEMONIC_LEA && from.mem.index == ZYDIS_REGISTER_NONE) {
      const std::optional<std::uint64_t> base =
          from.mem.base == ZYDIS_REGISTER_RIP ? decoded.next() : value_of(from.mem.base);
      if (base) return *base + static_cast<std::uint64_t>(from.mem.disp.value);
    }
    if (decoded.zydis.mnemonic != ZYDIS_MNEMONIC_MOV) return std::nullopt;
    if (from.type == ZYDIS_OPERAND_TYPE_IMMEDIATE) return from.imm.value.u;
    return from.type == ZYDIS_OPERAND_TYPE_REGISTER ? value_of(from.reg.value) : std::nullopt;
  }

  std::map<ZydisRegister, std::uint64_t> values_;
};

void for_each_instruction_in(std::span<const std::uint8_t> code, std::uint64_t address,
                             bool is_32_bit, auto visit) {
  instruction decoded;
  for (std::size_t at = 0;
       at < code.size() && decode(code.subspan(at), address + at, is_32_bit, decoded);
       at += decoded.length())
    visit(decoded);
}

}  // namespace

std::vector<call_in_code> find_calls(std::span<const std::uint8_t> function, std::uint64_t address,
                                     bool is_32_bit) {
  std::set<std::uint64_t> targets;
  for_each_instruction_in(function, address, is_32_bit, [&](const instruction& decoded) {
    if (decoded.target != 0) targets.insert(decoded.target);
  });
  std::vector<call_in_code> calls;
  constant_registers known;
  for_each_instruction_in(function, address, is_32_bit, [&](const instruction& decoded) {
    if (targets.contains(decoded.address)) known.forget_scratch();
    const bool leaves =
        decoded.kind == branch_kind::call || decoded.kind == branch_kind::indirect_call ||
        (decoded.kind == branch_kind::jump && decoded.target - address >= function.size());
    if (leaves) {
      calls.push_back({decoded.address,
                       decoded.next(),
                       decoded.target,
                       {known.value_of(ZYDIS_REGISTER_RDI), known.value_of(ZYDIS_REGISTER_RSI)}});
      known.forget_scratch();
    } else if (!is_32_bit) {
      known.run(decoded);
    }
  });
  return calls;
}

// An indirect jump is taken to lead to all the code that nothing else leads to.
std::set<std::uint64_t> find_instructions_before(std::span<const std::uint8_t> function,
                                                 std::uint64_t address, bool is_32_bit,
                                                 std::uint64_t position) {
  std::multimap<std::uint64_t, std::uint64_t> sources;  // By where they lead.
  std::vector<std::uint64_t> indirect_jumps;
  std::vector<std::uint64_t> pending;
  for_each_instruction_in(function, address, is_32_bit, [&](const instruction& decoded) {
    const branch_kind kind = decoded.kind;
    if (position - decoded.address < decoded.length()) pending.push_back(decoded.address);
    if (kind == branch_kind::indirect_jump) indirect_jumps.push_back(decoded.address);
    if (kind == branch_kind::jump || kind == branch_kind::conditional)
      sources.emplace(decoded.target, decoded.address);
    if (kind != branch_kind::jump && kind != branch_kind::indirect_jump && kind != branch_kind::ret)
      sources.emplace(decoded.next(), decoded.address);
  });
  std::set<std::uint64_t> before;
  const auto reach = [&](std::uint64_t source) {
    if (before.insert(source).second) pending.push_back(source);
  };
  while (!pending.empty()) {
    const std::uint64_t target = pending.back();
    pending.pop_back();
    const auto [first, end] = sources.equal_range(target);
    for (auto source = first; source != end; ++source) reach(source->second);
    if (first == end && target != address)
      for (const std::uint64_t jump : std::exchange(indirect_jumps, {})) reach(jump);
  }
  return before;
}

}  // namespace bts
