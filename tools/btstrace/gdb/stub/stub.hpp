// SPDX-License-Identifier: MIT
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "conversation.hpp"
#include "host_files.hpp"
#include "object_requests.hpp"
#include "run_requests.hpp"
#include "state_requests.hpp"

namespace bts::gdb {

// "E.text", which GDB shows to the user.
std::string error_reply(std::string_view text);

// Answers the packets of one connection. It serves the requests about the connection itself, and
// passes each of the others to the one part that has a serve() for its type.
class stub {
 public:
  explicit stub(inferior& target) : shared_{target} {}

  // Returns the payload of the reply, if there is one now.
  std::optional<std::string> answer(std::string_view packet);
  // Returns the framed packets that have to go before that reply: text for the user.
  std::string take_console_output();
  // Returns a framed stop reply or notification, if one is due.
  std::optional<std::string> take_stop() { return running_.take_stop(); }

  [[nodiscard]] bool acknowledges() const { return acknowledges_; }
  [[nodiscard]] bool is_extended() const { return extended_; }
  [[nodiscard]] bool was_told_to_exit() const { return told_to_exit_; }

 private:
  template <typename Request>
  reply route(const Request& asked);
  reply serve(const request::unknown&);
  reply serve(const request::malformed& asked);
  reply serve(const request::supported& asked);
  reply serve(const request::stop_acknowledging&);
  reply serve(const request::extended_mode&);
  reply serve(const request::monitor& asked);

  conversation shared_;
  run_requests running_{shared_};
  state_requests state_{shared_};
  object_requests objects_{shared_};
  host_files files_{shared_.target};

  std::string console_text_;
  bool acknowledges_ = true;
  bool extended_ = false;
  bool told_to_exit_ = false;
};

}  // namespace bts::gdb
