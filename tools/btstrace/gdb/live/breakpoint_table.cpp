// SPDX-License-Identifier: MIT
#include "breakpoint_table.hpp"

#include <algorithm>
#include <cstring>

#include "debuggee.hpp"
#include "gdb/protocol/condition.hpp"

namespace bts::gdb {
namespace {

bool is_breakpoint(point_type type) {
  return type == point_type::software || type == point_type::hardware;
}

watch_kind kind_of_watch(point_type type) {
  return type == point_type::write_watch ? watch_kind::write : watch_kind::access;
}

// Also true if a condition can't be evaluated here.
bool any_condition_holds(const std::vector<std::string>& conditions, const thread& which) {
  auto file = which.load_registers();
  if (!file) return true;
  const condition_context context{
      .read_register = [&](std::uint64_t number) -> std::optional<std::uint64_t> {
        std::uint64_t value = 0;
        const auto raw = file->read(number);
        if (!raw || !*raw || (*raw)->size() > sizeof value) return std::nullopt;
        std::memcpy(&value, (*raw)->data(), (*raw)->size());
        return value;
      },
      .read_memory = [&](std::uint64_t address, std::size_t size) -> std::optional<std::uint64_t> {
        std::uint64_t value = 0;
        const auto count = which.tracer().read_memory(
            which.tid, address, {reinterpret_cast<std::uint8_t*>(&value), size});
        if (!count || *count != size) return std::nullopt;
        return value;
      }};
  return std::ranges::any_of(conditions, [&](const auto& bytecode) {
    return evaluate_condition(bytecode, context) != 0U;
  });
}

}  // namespace

result<void> breakpoint_table::change(session& owner, pid_t tid,
                                      const request::change_point& point) {
  const key which{point.address, point.type, is_breakpoint(point.type) ? 0 : point.size};
  return point.insert ? insert(owner, tid, which, point.conditions) : remove(owner, tid, which);
}

result<void> breakpoint_table::insert(session& owner, pid_t tid, const key& point,
                                      std::vector<std::string> conditions) {
  const auto [address, type, size] = point;
  // Asked for even if it is in the table: its code may have been unmapped and mapped again.
  if (is_breakpoint(type))
    BTS_TRY(owner.add_breakpoint(tid, address));
  else if (!conditions_.contains(point))
    BTS_TRY(owner.add_watchpoint(tid, address, size, kind_of_watch(type)));
  conditions_[point] = std::move(conditions);
  return {};
}

result<void> breakpoint_table::remove(session& owner, pid_t tid, key point) {
  const auto [address, type, size] = point;
  if (conditions_.erase(point) == 0) return {};
  if (!is_breakpoint(type)) return owner.remove_watchpoint(tid, address, size, kind_of_watch(type));
  if (has_breakpoint(address)) return {};
  auto removed = owner.remove_breakpoint(tid, address);
  if (!removed && removed.error().code == error_code::not_found) return {};  // Its code is gone.
  return removed;
}

void breakpoint_table::remove_all(session& owner, pid_t tid) {
  while (!conditions_.empty()) static_cast<void>(remove(owner, tid, conditions_.begin()->first));
}

bool breakpoint_table::has(point_type type, std::uint64_t address) const {
  const auto found = conditions_.lower_bound({address, type, 0});
  return found != conditions_.end() && std::get<0>(found->first) == address &&
         std::get<1>(found->first) == type;
}

bool breakpoint_table::has_breakpoint(std::uint64_t address) const {
  return has(point_type::software, address) || has(point_type::hardware, address);
}

bool breakpoint_table::should_stop(const thread& which, std::uint64_t address) const {
  const auto wants_stop = [&](point_type type) {
    const auto found = conditions_.find({address, type, 0});
    if (found == conditions_.end()) return false;
    return found->second.empty() || any_condition_holds(found->second, which);
  };
  return wants_stop(point_type::software) || wants_stop(point_type::hardware);
}

}  // namespace bts::gdb
