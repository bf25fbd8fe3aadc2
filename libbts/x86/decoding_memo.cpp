// SPDX-License-Identifier: MIT
#include "x86/decoding_memo.hpp"

#include <cstring>

namespace bts {
namespace {

constexpr unsigned longest_shape = 5;
constexpr unsigned slot_bits = 14;
constexpr unsigned place_bits = 16;
constexpr std::uint64_t place_mask = (1 << place_bits) - 1;
static_assert(slot_bits < place_bits);

// A field is read as a whole word, which may reach past the instruction.
constexpr std::size_t bytes_read = max_instruction_length + sizeof(std::uint64_t);

std::uint64_t word_at(const std::uint8_t* code) {
  std::uint64_t word = 0;
  std::memcpy(&word, code, sizeof word);
  return word;
}

// The shape's bytes at the top, then its length.
std::uint64_t key_of(std::uint64_t first_bytes, unsigned length) {
  return first_bytes << (64 - 8 * length) | length << place_bits;
}

std::size_t slot_of(std::uint64_t key) {
  return (key >> place_bits) * 0x9e3779b97f4a7c15 >> (64 - slot_bits);
}

// 0 for a field of no bits. It has no branch, since the processor could not predict one.
std::uint64_t field_at(const std::uint8_t* code, unsigned bits, bool is_signed) {
  const unsigned spare = (64 - bits) % 64;
  const std::uint64_t high = word_at(code) << spare & -std::uint64_t{bits != 0};
  const std::uint64_t with_sign = static_cast<std::int64_t>(high) >> spare;
  return high >> spare | (with_sign & -std::uint64_t{is_signed});
}

}  // namespace

bool decoding_memo::decode(std::span<const std::uint8_t> code, std::uint64_t address,
                           instruction& out) {
  if (code.size() < bytes_read) return bts::decode(code, address, false, out);
  if (slots_.empty()) slots_.resize(1 << slot_bits);
  // No shape is the start of another, so one length at most can match.
  const std::uint64_t first_bytes = word_at(code.data());
  std::uint64_t place = 0;
#pragma GCC unroll 5
  for (unsigned length = 1; length <= longest_shape; ++length) {
    const std::uint64_t key = key_of(first_bytes, length);
    const std::uint64_t difference = slots_[slot_of(key)] ^ key;
    place |= difference & -std::uint64_t{difference <= place_mask};
  }
  if (place == 0) {
    if (!bts::decode(code, address, false, out)) return false;
    remember(first_bytes, out);
    return true;
  }

  // An assignment would become `rep movs`, which takes as long as all the rest.
  std::memmove(&out, &examples_[place - 1], sizeof out);
  out.address = address;
  auto& raw = out.zydis.raw;
  raw.disp.value = static_cast<std::int64_t>(field_at(&code[raw.disp.offset], raw.disp.size, true));
  raw.imm[0].value.u = field_at(&code[raw.imm[0].offset], raw.imm[0].size, raw.imm[0].is_signed);
  out.target = (out.next() + raw.imm[0].value.u) & -std::uint64_t{out.has_fixed_target()};
  return true;
}

// Left out are those whose last bytes mean more: the vector encodings may name a register there, or
// scale them, and `int 0x80` is a system call.
void decoding_memo::remember(std::uint64_t first_bytes, const instruction& decoded) {
  const ZydisDecodedInstruction& zydis = decoded.zydis;
  const unsigned length = zydis.length - (zydis.raw.disp.size + zydis.raw.imm[0].size) / 8;
  if (length > longest_shape || zydis.encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY ||
      zydis.raw.imm[1].size != 0 || zydis.mnemonic == ZYDIS_MNEMONIC_INT) {
    return;
  }
  const std::uint64_t key = key_of(first_bytes, length);
  std::uint64_t& slot = slots_[slot_of(key)];
  if (slot != 0) return;
  examples_.push_back(decoded);
  slot = key | examples_.size();
}

}  // namespace bts
