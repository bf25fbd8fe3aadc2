// SPDX-License-Identifier: MIT
#include "process/watchpoints.hpp"

#include <algorithm>

#include "support/errors.hpp"

namespace bts {
namespace {

constexpr std::size_t slot_count = 4;
constexpr std::size_t status_register = 6;
constexpr std::size_t control_register = 7;
constexpr std::uint64_t end_of_user_space = 0x7ffffffff000;

std::uint64_t offset_of(std::size_t debug_register) {
  return offsetof(user, u_debugreg) + debug_register * sizeof(std::uint64_t);
}

result<void> set_register(const tracee& thread, std::size_t number, std::uint64_t value) {
  BTS_TRY(thread.request(PTRACE_POKEUSER, offset_of(number), value, "set a debug register of"));
  return {};
}

// The four bits of DR7 that give a slot's kind and length.
std::uint64_t condition_bits(watch_kind kind, std::size_t size) {
  const std::uint64_t length = size == 8 ? 2 : size - 1;
  return (kind == watch_kind::write ? 1 : 3) | length << 2;
}

}  // namespace

result<void> watchpoint_set::add(std::uint64_t address, std::size_t size, watch_kind kind) {
  if (size == 0 || address >= end_of_user_space || size > end_of_user_space - address) {
    return make_error(error_code::invalid_argument,
                      "can't watch " + std::to_string(size) + " bytes at " + hex(address));
  }
  const request wanted{address, size, kind};
  for (const slot& used : slots_) {
    if (used.owner == wanted) return {};
  }
  std::vector<slot> slots = slots_;
  for (std::uint64_t at = address; at < address + size; at += slots.back().size) {
    if (slots.size() == slot_count) {
      return make_error(error_code::limit_exceeded, "the four debug registers don't suffice",
                        "each covers up to 8 aligned bytes: watch less");
    }
    std::size_t piece = 8;
    while (at % piece != 0 || at + piece > address + size) piece /= 2;
    slots.push_back({wanted, at, piece});
  }
  slots_ = std::move(slots);
  return {};
}

result<void> watchpoint_set::remove(std::uint64_t address, std::size_t size, watch_kind kind) {
  const request unwanted{address, size, kind};
  if (std::erase_if(slots_, [&](const slot& used) { return used.owner == unwanted; }) > 0)
    return {};
  return make_error(error_code::not_found, "there is no such watchpoint at " + hex(address));
}

bool watchpoint_set::watches(std::uint64_t address) const {
  return std::any_of(slots_.begin(), slots_.end(),
                     [&](const slot& used) { return used.owner.address == address; });
}

result<void> watchpoint_set::load_into(const tracee& thread) const {
  // The kernel checks a new address against the slot's old length, and a new length against the
  // old address. An address aligned to 8 suits them all.
  BTS_TRY(set_register(thread, control_register, 0));
  std::uint64_t control = 0;
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    BTS_TRY(set_register(thread, i, slots_[i].address & ~std::uint64_t{7}));
    control |= std::uint64_t{1} << (2 * i);
    control |= condition_bits(slots_[i].owner.kind, slots_[i].size) << (16 + 4 * i);
  }
  BTS_TRY(set_register(thread, control_register, control));
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    BTS_TRY(set_register(thread, i, slots_[i].address));
  }
  return {};
}

result<std::optional<std::uint64_t>> watchpoint_set::take_hit(const tracee& thread) const {
  std::uint64_t status = 0;
  BTS_TRY(thread.request(PTRACE_PEEKUSER, offset_of(status_register), &status,
                         "read a debug register of"));
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    if (status & (1U << i)) {
      BTS_TRY(forget_watchpoint_hits(thread));
      return slots_[i].owner.address;
    }
  }
  return std::nullopt;
}

result<void> forget_watchpoint_hits(const tracee& thread) {
  return set_register(thread, status_register, 0);
}

}  // namespace bts
