// SPDX-License-Identifier: MIT
// Has a session stop when a function is called or is slow, or when the program asks, so that a
// snapshot can be saved. docs/recording.md has the rules.
//
//   trigger_set triggers;
//   BTS_TRY(triggers.add("handle_request"));
//   triggers.only_slower_than(std::chrono::milliseconds(20));
//   BTS_TRY(triggers.arm(traced));
//
// Then, at each stop_reason::triggered: call session::checkpoint(), save the session with a
// trace_writer, and resume the thread. The file says what has fired: see <bts/trigger.hpp>.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <bts/error.hpp>
#include <bts/export.h>
#include <bts/session.hpp>
#include <bts/symbols.hpp>
#include <bts/trigger.hpp>

namespace bts {

// With no location added, it fires only for the requests of <bts/snapshot.h>. A copy refers to the
// same set. Use it from the session's thread.
class BTS_API trigger_set {
 public:
  static constexpr std::uint64_t default_most_firings = 10;

  explicit trigger_set(symbol_options options = {});

  // Call these three before arm().

  // `location` is as in <bts/code_search.hpp>. invalid_argument if it is none.
  result<void> add(std::string_view location);
  // Each location then stands for the function that holds it, and fires when a call of that returns
  // after more than `limit`. Under `translate`, a faster call does not stop the thread.
  void only_slower_than(std::chrono::nanoseconds limit);
  // After so many, the triggers are taken out.
  void fire_at_most(std::uint64_t times);

  // Sets the triggers in all the code that the session's processes have or come to have, in place
  // of any earlier set. It may outlive the session, or the other way round. Fails only if it is
  // called from another thread.
  result<void> arm(session& traced);

  // For each location that no code has matched so far, what find_code() would say of it.
  [[nodiscard]] std::vector<error> unmatched() const;

 private:
  class BTS_LOCAL implementation;
  std::shared_ptr<implementation> state_;
};

// "NAME.3.bts", for "NAME.bts" or "NAME".
BTS_API std::string snapshot_path(std::string_view trace_path, std::uint64_t number);

}  // namespace bts
