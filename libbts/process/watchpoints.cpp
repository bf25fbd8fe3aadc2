// SPDX-License-Identifier: MIT
#include "process/watchpoints.hpp"

#include <algorithm>

#include "support/errors.hpp"

namespace bts {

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
  for (std::uint64_t at = address; at < address + size; at += slots.back().watched.size) {
    if (slots.size() == watch_slot_count) {
      return make_error(error_code::limit_exceeded, "the four debug registers don't suffice",
                        "each covers up to 8 aligned bytes: watch less");
    }
    std::size_t piece = widest_watch_slot;
    while (at % piece != 0 || at + piece > address + size) piece /= 2;
    slots.push_back({wanted, {at, piece, kind == watch_kind::write}});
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
  std::vector<watch_slot> watched;
  watched.reserve(slots_.size());
  for (const slot& used : slots_) watched.push_back(used.watched);
  for (const auto [offset, value] : writes_to_watch(watched)) {
    BTS_TRY(thread.request(PTRACE_POKEUSER, offset, value, "set a debug register of"));
  }
  return {};
}

result<std::optional<std::uint64_t>> watchpoint_set::take_hit(const tracee& thread) const {
  std::uint64_t status = 0;
  BTS_TRY(
      thread.request(PTRACE_PEEKUSER, watch_status_offset, &status, "read a debug register of"));
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    if (status & (1U << i)) {
      BTS_TRY(forget_watchpoint_hits(thread));
      return slots_[i].owner.address;
    }
  }
  return std::nullopt;
}

result<void> forget_watchpoint_hits(const tracee& thread) {
  BTS_TRY(thread.request(PTRACE_POKEUSER, watch_status_offset, nullptr, "set a debug register of"));
  return {};
}

}  // namespace bts
