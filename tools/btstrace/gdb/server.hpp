// SPDX-License-Identifier: MIT
#pragma once

#include <csignal>
#include <functional>
#include <string>

#include "inferior.hpp"
#include "transport/connection.hpp"
#include "transport/listener.hpp"

namespace bts::gdb {

class stub;

// The event loop: one GDB at a time, the inferior's threads, and signals.
class server {
 public:
  // Blocks the signals that it handles, for the rest of the tool's life.
  static result<server> create();

  // The mask that the tool started with, for its children.
  [[nodiscard]] const sigset_t& original_mask() const { return original_mask_; }

  // Set if GDB runs in our terminal. SIGINT and SIGQUIT then go here, and do not end the server.
  std::function<void(int signal)> on_key;
  // Asked whenever something has happened. If it says yes, serve() returns.
  std::function<bool()> should_finish = [] { return false; };

  struct terms {
    bool once = false;                // End with the first connection.
    bool outlives_processes = false;  // Wait for GDB even when there is nothing to debug.
  };
  // Both return the signal that ended them, or 0.
  int serve(inferior& target, listener waiting, terms wanted);
  int serve(inferior& target, connection only);

 private:
  server(unique_fd signals, const sigset_t& original_mask)
      : signals_(std::move(signals)), original_mask_(original_mask) {}

  // Serves threads and signals once; blocks only if `may_block`. Returns whether `other` is ready.
  bool wait_for(execution& control, pollfd other, bool may_block);
  void take_signals();
  // Returns whether GDB used extended mode.
  bool converse(inferior& target, connection& link);
  void respond(execution& control, connection& link, stub& answerer, const frame& received);

  unique_fd signals_;
  sigset_t original_mask_;
  std::string last_packet_;
  int ending_signal_ = 0;
  bool has_statuses_ = true;
  bool finished_ = false;
};

}  // namespace bts::gdb
