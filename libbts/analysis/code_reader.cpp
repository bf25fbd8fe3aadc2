// SPDX-License-Identifier: MIT
#include "analysis/code_reader.hpp"

#include "x86/instruction.hpp"

namespace bts {
namespace {

std::optional<fetched_instruction> try_decoding(std::span<const std::uint8_t> code,
                                                std::uint64_t address, bool is_32_bit) {
  instruction decoded;
  if (code.empty() || !decode(code, address, is_32_bit, decoded)) return std::nullopt;
  const branch_kind kind = decoded.kind;
  fetched_instruction found{.length = decoded.length(), .kind = kind, .is_far = decoded.is_far()};
  found.can_fall_through = kind == branch_kind::conditional ||
                           (kind == branch_kind::unknown && !decoded.always_faults());
  if (kind == branch_kind::conditional || kind == branch_kind::jump || kind == branch_kind::call)
    found.target = decoded.target;
  return found;
}

}  // namespace

void code_reader::move_to(std::uint64_t address) {
  state_ = code_.timeline(thread_).at(address, sequence_);
  window_start_ = address;
  window_ = code_.code(thread_, state_, address);
  valid_ = overlap(valid_, state_.valid);
  ambiguous_ |= state_.ambiguous;
  if (state_.copy) version_ = mix_words(version_, word_of(state_.copy));
}

void code_reader::cover(std::uint64_t start, std::uint64_t end) {
  const std::uint64_t last_byte =
      std::min(end, UINT64_MAX - max_instruction_length) + max_instruction_length - 1;
  move_to(start);
  while (state_.mapping && state_.same_until <= last_byte) move_to(state_.same_until);
}

fetched_instruction code_reader::fetch(std::uint64_t address) {
  if (address - window_start_ >= window_.size()) move_to(address);
  if (!state_.mapping) return {.status = fetch_status::unmapped};
  const auto found = try_decoding(window_.subspan(address - window_start_), address,
                                  state_.is_32_bit != other_mode_);
  return found ? *found : fetch_across_windows(address);
}

fetched_instruction code_reader::fetch_across_windows(std::uint64_t address) {
  bytes joined;
  while (joined.size() < max_instruction_length) {
    move_to(address + joined.size());
    if (window_.empty())
      return {.status = state_.mapping ? fetch_status::unavailable : fetch_status::invalid};
    const auto more = window_.first(std::min(window_.size(), max_instruction_length));
    joined.insert(joined.end(), more.begin(), more.end());
    if (const auto found = try_decoding(joined, address, state_.is_32_bit != other_mode_))
      return *found;
  }
  return {.status = fetch_status::invalid};
}

}  // namespace bts
