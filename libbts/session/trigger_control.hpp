// SPDX-License-Identifier: MIT
// A session's triggers: sets their tripwires in all code, and decides when one has fired.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "sources/traced_thread.hpp"
#include "x86/cycle_clock.hpp"

namespace bts {

class thread_state;

struct trigger_plan {
  // For code that a process has mapped, before any thread runs it.
  std::function<std::vector<trigger_point>(pid_t, const code_mapping&)> find_points;
  std::optional<std::uint64_t> limit_ns;  // For the points of slow calls.
  std::uint64_t most_firings = 0;
};

class trigger_control {
 public:
  void follow(trigger_plan plan);
  void code_mapped(address_space& space, const code_mapping& mapping) const;

  // For a thread that is held at a breakpoint's address. `is_new` is false if it has been seen
  // there and has not run on since. Null unless a trigger has fired.
  std::shared_ptr<const fired_trigger> pass(thread_state& thread, bool is_new);
  // recorder::attend(), whose time is not held against a call.
  bool attend(const thread_state& thread);
  // The caller has resumed a thread that was stopped for `fired`.
  void note_resumed(const fired_trigger& fired);

 private:
  struct interval {
    std::uint64_t start_ns;
    std::uint64_t end_ns;
  };

  std::optional<fired_trigger> end_call(thread_state& thread, const tripwire& wire);
  void start_call(thread_state& thread, const tripwire& wire);
  [[nodiscard]] std::uint64_t time_held(const thread_state& thread, interval call) const;
  void warn_of_untimed(const thread_state& thread, const tripwire& wire, const char* cause);

  trigger_plan plan_;
  std::optional<cycle_clock> cycles_;  // If calls are timed.
  std::uint64_t limit_cycles_ = 0;
  std::uint64_t firings_ = 0;
  std::deque<interval> pauses_;  // The latest for which the caller had a trigger in hand.
  std::deque<std::pair<thread_id, interval>> answers_;  // The latest of attend().
  bool has_warned_ = false;
};

}  // namespace bts
