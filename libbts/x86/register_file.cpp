// SPDX-License-Identifier: MIT
#include "x86/register_file.hpp"

#include <cstring>
#include <utility>

#include <fmt/core.h>

#include "x86/registers.hpp"

namespace bts {
namespace {

// The bitmap of the XSAVE components that are not in their initial state.
constexpr std::size_t components_in_use_offset = 512;

enum x87_tag : unsigned { valid_tag, zero_tag, special_tag, empty_tag };

x87_tag tag_of_value(const std::uint8_t* value) {
  std::uint64_t significand = 0;
  std::memcpy(&significand, value, sizeof significand);
  const unsigned exponent = value[8] | (value[9] & 0x7fU) << 8;
  if (exponent == 0 && significand == 0) return zero_tag;
  const bool is_normal = exponent != 0 && exponent != 0x7fff && significand >> 63 != 0;
  return is_normal ? valid_tag : special_tag;
}

// Tags are in the order of the physical registers, and values in the order of the stack.
std::uint16_t expand_tags(const bytes& state) {
  user_fpregs_struct area{};
  std::memcpy(&area, state.data(), sizeof area);
  const unsigned top = area.swd >> 11 & 7;
  unsigned tags = 0;
  for (unsigned physical = 0; physical < 8; ++physical) {
    const auto* value = &state[offsetof(user_fpregs_struct, st_space) + (physical - top) % 8 * 16];
    tags |= ((area.ftw >> physical & 1) != 0 ? tag_of_value(value) : empty_tag) << 2 * physical;
  }
  return tags;
}

std::uint8_t abridge_tags(std::string_view value) {
  std::uint16_t tags = 0;
  std::memcpy(&tags, value.data(), sizeof tags);
  unsigned occupied = 0;
  for (unsigned physical = 0; physical < 8; ++physical)
    if ((tags >> 2 * physical & 3) != empty_tag) occupied |= 1U << physical;
  return occupied;
}

}  // namespace

register_file::register_file(const registers& general, register_set set, vector_source vectors)
    : layout_(&layout_of_registers(runs_32_bit_code(general), set)),
      general_(general),
      vector_source_(std::move(vectors)) {}

register_file register_file::of_position(const register_layout& layout, std::uint64_t pc,
                                         std::optional<std::uint64_t> sp) {
  register_file made({.rip = pc, .rsp = sp.value_or(0)}, register_set::baseline);
  made.layout_ = &layout;
  made.known_ = sp ? extent::pc_and_stack_pointer : extent::pc;
  return made;
}

std::optional<std::uint64_t> register_file::thread_pointer() const {
  if (known_ != extent::general || layout_->is_32_bit) return std::nullopt;
  return general_.fs_base;
}

bool register_file::is_known(const register_slot& slot) const {
  if (slot.home != register_slot::area::general) return vector_source_ != nullptr;
  return known_ == extent::general || slot.offset == offsetof(registers, rip) ||
         (known_ == extent::pc_and_stack_pointer && slot.offset == offsetof(registers, rsp));
}

result<const register_slot*> register_file::find(std::uint64_t number) {
  if (number >= layout().slots.size())
    return error{error_code::not_found, fmt::format("there is no register {}", number)};
  const register_slot& slot = layout().slots[number];
  if (!is_known(slot)) return nullptr;
  if (slot.home == register_slot::area::general) return &slot;
  if (vector_state_.empty()) vector_state_ = BTS_TRY(vector_source_());
  if (slot.offset + slot.stored_size > vector_state_.size())
    return error{error_code::unsupported, "the kernel does not show register " + slot.name};
  return &slot;
}

std::uint8_t* register_file::storage_of(const register_slot& slot) {
  const bool is_general = slot.home == register_slot::area::general;
  return (is_general ? reinterpret_cast<std::uint8_t*>(&general_) : vector_state_.data()) +
         slot.offset;
}

result<std::optional<std::string>> register_file::read(std::uint64_t number) {
  const register_slot* found = BTS_TRY(find(number));
  if (found == nullptr) return std::nullopt;
  const register_slot& slot = *found;
  std::string value(slot.size, '\0');
  if (slot.home == register_slot::area::x87_tags) {
    const std::uint16_t tags = expand_tags(vector_state_);
    std::memcpy(value.data(), &tags, sizeof tags);
  } else {
    std::memcpy(value.data(), storage_of(slot), slot.stored_size);
  }
  return value;
}

result<void> register_file::write(std::uint64_t number, std::string_view value) {
  const register_slot* found = BTS_TRY(find(number));
  if (found == nullptr) return error{error_code::unsupported, "the register is not available"};
  const register_slot& slot = *found;
  if (value.size() != slot.size)
    return error{error_code::invalid_argument,
                 fmt::format("register {} has {} bytes", slot.name, slot.size)};
  if (BTS_TRY(read(number)) == value) return {};

  if (slot.home == register_slot::area::x87_tags)
    *storage_of(slot) = abridge_tags(value);
  else
    std::memcpy(storage_of(slot), value.data(), slot.stored_size);

  if (slot.home == register_slot::area::general) {
    // The kernel compares all 64 bits of these when it decides whether to restart a system call.
    if (slot.name == "eax") general_.rax = static_cast<std::int32_t>(general_.rax);
    if (slot.name == "orig_eax") general_.orig_rax = static_cast<std::int32_t>(general_.orig_rax);
    general_changed_ = true;
    return {};
  }
  if (vector_state_.size() > components_in_use_offset)
    vector_state_[components_in_use_offset + slot.component / 8] |= 1U << slot.component % 8;
  vector_state_changed_ = true;
  return {};
}

}  // namespace bts
