// SPDX-License-Identifier: MIT
#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include <bts/session.hpp>

#include "gdb/protocol/request.hpp"

namespace bts::gdb {

struct thread;

// What GDB has inserted into one address space. Its software and hardware breakpoints are both
// the library's breakpoints, which leaves all the debug registers to watchpoints.
class breakpoint_table {
 public:
  // Inserting again replaces the conditions. Removing what is not there succeeds: GDB removes its
  // breakpoints from a forked child, which has none.
  result<void> change(session& owner, pid_t tid, const request::change_point& point);
  void remove_all(session& owner, pid_t tid);

  [[nodiscard]] bool has(point_type type, std::uint64_t address) const;
  [[nodiscard]] bool has_breakpoint(std::uint64_t address) const;
  // Whether GDB wants to hear of a thread that stands at `address`.
  [[nodiscard]] bool should_stop(const thread& which, std::uint64_t address) const;

 private:
  using key = std::tuple<std::uint64_t, point_type, std::uint64_t>;  // Address, type, watched size.

  result<void> insert(session& owner, pid_t tid, const key& point,
                      std::vector<std::string> conditions);
  result<void> remove(session& owner, pid_t tid, key point);

  std::map<key, std::vector<std::string>> conditions_;
};

}  // namespace bts::gdb
