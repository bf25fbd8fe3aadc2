// SPDX-License-Identifier: MIT
#pragma once

#include <csignal>
#include <memory>
#include <optional>

#include "stub/stub.hpp"
#include "transport/connection.hpp"
#include "transport/listener.hpp"

namespace bts::gdb {

// The event loop: one GDB at a time, the debugged processes, and signals. When it is destroyed,
// launched programs are killed and the others let go.
class server {
 public:
  // Blocks the signals that it handles, for the rest of the tool's life.
  static result<std::unique_ptr<server>> create(source_kind source,
                                                std::optional<std::uint64_t> ring_records);

  workspace& shared() { return shared_; }
  // The mask that the tool started with, for its children.
  [[nodiscard]] const sigset_t& original_mask() const { return original_mask_; }

  struct terms {
    bool once = false;                // End with the first connection.
    bool outlives_processes = false;  // Wait for GDB even when there is nothing to debug.
  };
  // Both return the signal that ended them, or 0.
  int serve(listener waiting, terms wanted);
  int serve(connection only);
  // Makes serve() return.
  void finish() { finished_ = true; }

 private:
  server(owned_fd signals, const sigset_t& original_mask, launcher starter)
      : signals_(std::move(signals)), original_mask_(original_mask), shared_(std::move(starter)) {}

  // Serves processes and signals once; blocks only if `may_block`. Returns whether `other` is
  // ready.
  bool wait_for(pollfd other, bool may_block);
  void take_signals();
  // Returns whether GDB used extended mode.
  bool converse(connection& link);
  void respond(connection& link, stub& answerer, const frame& received);

  owned_fd signals_;
  sigset_t original_mask_;
  workspace shared_;
  std::string last_packet_;
  int ending_signal_ = 0;
  bool has_statuses_ = true;
  bool finished_ = false;
};

}  // namespace bts::gdb
