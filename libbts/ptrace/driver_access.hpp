// SPDX-License-Identifier: MIT
// The one driver of this process, and how a call gets at it.
#pragma once

#include <csignal>

#include "ptrace/driver.hpp"

namespace bts::emulation {

// Whether this thread is already inside the driver. Under the shim, the library's own calls to
// ptrace and waitid come back to us, and must then go straight through.
bool is_inside_driver();
// Whether a thread is being driven. If not, only a BTS request concerns us.
bool is_driving();
// Whether one ever was, in this process.
bool has_driven();

// Blocks all signals, so that no handler can enter the driver halfway or jump out of it.
class signal_block {
 public:
  signal_block();
  signal_block(const signal_block&) = delete;
  signal_block& operator=(const signal_block&) = delete;
  ~signal_block();

  // The caller's own mask.
  [[nodiscard]] const sigset_t& before() const { return before_; }

 private:
  sigset_t before_{};
};

// Holds the driver's lock.
class driver_access {
 public:
  explicit driver_access(const signal_block& blocked);
  driver_access(const driver_access&) = delete;
  driver_access& operator=(const driver_access&) = delete;
  ~driver_access();

  driver* operator->() const;

 private:
  struct shared_state;
  friend bool is_driving();
  friend bool has_driven();
  static shared_state* own_state();

  shared_state* state_;
  int cancel_state_ = 0;
};

}  // namespace bts::emulation
