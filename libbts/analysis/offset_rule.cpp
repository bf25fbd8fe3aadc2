// SPDX-License-Identifier: MIT
#include "analysis/offset_rule.hpp"

#include <dwarf.h>

#include <span>
#include <utility>

namespace bts {

std::optional<offset_rule> offset_rule::of(Dwarf_Frame* frame, std::size_t register_count) {
  Dwarf_Op* first = nullptr;
  std::size_t count = 0;
  if (dwarf_frame_cfa(frame, &first, &count) != 0 || count != 1 || first->atom != DW_OP_bregx ||
      first->number >= register_count)
    return std::nullopt;
  offset_rule rule;
  rule.base_register_ = first->number;
  rule.base_offset_ = first->number2;

  for (std::size_t number = 0; number <= register_count; ++number) {
    Dwarf_Op room[3];
    if (dwarf_frame_register(frame, static_cast<int>(number), room, &first, &count) != 0)
      return std::nullopt;
    if (first == nullptr) continue;  // The frame has left it as it was.
    std::span<const Dwarf_Op> rest(first, count);
    const auto take = [&rest](std::uint8_t atom) -> const Dwarf_Op* {
      if (rest.empty() || rest.front().atom != atom) return nullptr;
      return std::exchange(rest, rest.subspan(1)).data();
    };
    changed_register change{number, whereabouts::lost, 0};
    if (take(DW_OP_call_frame_cfa)) {
      if (const Dwarf_Op* addition = take(DW_OP_plus_uconst)) change.offset = addition->number;
      change.kind =
          take(DW_OP_stack_value) ? whereabouts::is_offset : whereabouts::stored_at_offset;
    }
    if (!rest.empty()) return std::nullopt;
    rule.changes_.push_back(change);
  }
  const bool has_return_address = !rule.changes_.empty() &&
                                  rule.changes_.back().number == register_count &&
                                  rule.changes_.back().kind == whereabouts::stored_at_offset;
  return has_return_address ? std::optional(std::move(rule)) : std::nullopt;
}

std::optional<frame_registers> offset_rule::caller_of(frame_registers frame,
                                                      const word_reader& read) const {
  const std::span general = frame.general();
  const std::optional<std::uint64_t> base = general[base_register_];
  if (!base) return std::nullopt;
  for (const auto& [number, kind, offset] : changes_) {
    const std::uint64_t address = *base + base_offset_ + offset;
    if (number == general.size())
      frame.pc = read(address);
    else if (kind == whereabouts::lost)
      general[number].reset();
    else
      general[number] = kind == whereabouts::is_offset ? address : read(address);
  }
  return frame;
}

}  // namespace bts
