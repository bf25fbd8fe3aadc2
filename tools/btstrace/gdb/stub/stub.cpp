// SPDX-License-Identifier: MIT
#include "stub.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "gdb/protocol/wire.hpp"

namespace bts::gdb {
namespace {

constexpr std::string_view abilities =
    "QStartNoAckMode+;multiprocess+;swbreak+;hwbreak+;ConditionalBreakpoints+;vContSupported+;"
    "QNonStop+;QThreadEvents+;no-resumed+;fork-events+;vfork-events+;exec-events+;"
    "QPassSignals+;QProgramSignals+;QDisableRandomization+;QSetWorkingDir+;"
    "QEnvironmentHexEncoded+;QEnvironmentUnset+;QEnvironmentReset+;"
    "qXfer:features:read+;qXfer:threads:read+;qXfer:auxv:read+;qXfer:exec-file:read+;"
    "qXfer:siginfo:read+;qXfer:siginfo:write+;"
    "Qbtrace:bts+;Qbtrace:off+;Qbtrace-conf:bts:size+;qXfer:btrace:read+;qXfer:btrace-conf:read+";

// GDB would take the text of an error for these requests' data.
bool needs_numbered_error(const request::any& asked) {
  return std::holds_alternative<request::read_memory>(asked) ||
         std::holds_alternative<request::monitor>(asked);
}

}  // namespace

std::string error_reply(std::string_view text) {
  constexpr std::size_t longest = 1024;
  std::string payload = "E." + std::string(text.substr(0, longest));
  // GDB does not unescape the text.
  std::ranges::replace_if(
      payload, [](char c) { return c < ' ' || c == '$' || c == '#' || c == '*' || c == '}'; }, '?');
  return payload;
}

template <typename Request>
reply stub::route(const Request& asked) {
  if constexpr (requires { running_.serve(asked); })
    return running_.serve(asked);
  else if constexpr (requires { state_.serve(asked); })
    return state_.serve(asked);
  else if constexpr (requires { objects_.serve(asked); })
    return objects_.serve(asked);
  else if constexpr (requires { files_.serve(asked); })
    return files_.serve(asked);
  else
    return serve(asked);
}

std::optional<std::string> stub::answer(std::string_view packet) {
  const request::any asked = parse_request(packet);
  reply given = std::visit([this](const auto& each) { return route(each); }, asked);
  if (given) return *std::move(given);
  return needs_numbered_error(asked) ? "E01" : error_reply(given.error().text());
}

reply stub::serve(const request::unknown&) {
  return "";
}

reply stub::serve(const request::malformed& asked) {
  return error{error_code::bad_format, asked.reason};
}

reply stub::serve(const request::supported& asked) {
  const auto has = [&](std::string_view feature) {
    return std::ranges::count(asked.features, feature) != 0;
  };
  shared_.multiprocess = has("multiprocess+");
  shared_.names_breakpoints = has("swbreak+") && has("hwbreak+");
  run_policy& policy = shared_.target.control().policy();
  policy.report_forks = shared_.multiprocess && has("fork-events+") && has("vfork-events+");
  policy.report_execs = has("exec-events+");
  policy.report_nothing_runs = has("no-resumed+");
  return fmt::format("PacketSize={:x};{}", max_packet_size, abilities);
}

reply stub::serve(const request::stop_acknowledging&) {
  acknowledges_ = false;
  return "OK";
}

reply stub::serve(const request::extended_mode&) {
  extended_ = true;
  return "OK";
}

reply stub::serve(const request::monitor& asked) {
  if (asked.command == "exit") {
    told_to_exit_ = true;
    return "OK";
  }
  if (asked.command == "source") {
    const pid_t tid = BTS_TRY(shared_.thread_of_selected_process());
    return to_hex(fmt::format("{}\n", name(shared_.target.traced_thread(tid).source)));
  }
  return to_hex(
      "monitor source  Show which source records the branches\n"
      "monitor exit    End the stub\n");
}

}  // namespace bts::gdb
