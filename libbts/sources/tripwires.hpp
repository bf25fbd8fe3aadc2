// SPDX-License-Identifier: MIT
// The addresses at which a thread does something for a trigger.
//
// Each is also in the breakpoint_table, so every source stops there. `translate` need not, where
// there is only a call to time.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include <bts/trigger.hpp>

#include "sources/call_timer.hpp"

namespace bts {

struct address_space;

// Where a trigger is set.
struct trigger_point {
  trigger_kind kind = trigger_kind::unknown;
  std::uint64_t address = 0;
  std::string location;
  std::uint64_t function_size = 0;
  bool is_split_off = false;  // The function is the rest of one that was partly inlined.
  bool is_go = false;
};

struct tripwire {
  // A thread does these in this order.
  enum role : std::uint8_t {
    ends_call = 1,      // A timed call has returned here.
    precedes_call = 2,  // A call from here overwrites the return address of any that never did.
    starts_call = 4,
    fires = 8,
  };

  std::uint8_t roles = 0;
  bool is_go = false;
  bool is_breakpoint_too = false;              // Of the session's caller.
  std::shared_ptr<const trigger_point> point;  // If it fires or starts a call.
};

// All that translated code needs in order to pass a tripwire without a stop.
struct inline_tripwire {
  std::uint64_t address;
  std::uint8_t roles;
  bool is_go;
  std::uint64_t table_address;
  std::uint64_t limit_cycles;
};

class tripwire_table {
 public:
  explicit tripwire_table(address_space& space) : space_(space) {}

  // Adds to the roles that the address has.
  result<void> add(std::uint64_t address, const tripwire& wire);
  void remove(address_range range);
  void inherit(const tripwire_table& parent);
  // The caller has added a breakpoint, or wants to remove one. False unless there is a tripwire,
  // which then keeps the address in the breakpoint_table.
  bool share_with_breakpoint(std::uint64_t address, bool shared);

  [[nodiscard]] const tripwire* find(std::uint64_t address) const;
  [[nodiscard]] const std::map<std::uint64_t, tripwire>& all() const { return wires_; }
  [[nodiscard]] std::optional<inline_tripwire> find_inline(std::uint64_t address) const;

  // Whether translated code would have a use for the call_table, and does not have it.
  [[nodiscard]] bool wants_shared_table() const {
    return times_calls_ && timer.shared_address() == 0;
  }
  void share_table(call_table& shared, std::uint64_t address);

  call_timer timer;
  // A call that has taken longer is brought to the tracer, which decides.
  std::uint64_t limit_cycles = 0;

 private:
  void retranslate(std::uint64_t address) const;

  address_space& space_;
  std::map<std::uint64_t, tripwire> wires_;
  bool times_calls_ = false;
};

}  // namespace bts
