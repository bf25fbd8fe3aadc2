// SPDX-License-Identifier: MIT
#include "stub.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "gdb/protocol/wire.hpp"
#include "messages.hpp"
#include "monitor.hpp"

namespace bts::gdb {
namespace {

constexpr std::string_view abilities =
    "QStartNoAckMode+;multiprocess+;swbreak+;hwbreak+;ConditionalBreakpoints+;vContSupported+;"
    "QNonStop+;QThreadEvents+;no-resumed+;fork-events+;vfork-events+;exec-events+;"
    "QPassSignals+;QProgramSignals+;QDisableRandomization+;QSetWorkingDir+;"
    "QEnvironmentHexEncoded+;QEnvironmentUnset+;QEnvironmentReset+;"
    "qXfer:features:read+;qXfer:threads:read+;qXfer:auxv:read+;qXfer:exec-file:read+;"
    "qXfer:siginfo:read+;qXfer:siginfo:write+;qXfer:osdata:read+;QStartupWithShell+;"
    "QCatchSyscalls+";
constexpr std::string_view recording_abilities =
    ";Qbtrace:bts+;Qbtrace:off+;Qbtrace-conf:bts:size+;qXfer:btrace:read+;qXfer:btrace-conf:read+";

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
  // GDB would take the text of an error for the contents of memory.
  return std::holds_alternative<request::read_memory>(asked) ? "E01"
                                                             : error_reply(given.error().text());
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

  std::string answer = fmt::format("PacketSize={:x};{}", max_packet_size, abilities);
  if (shared_.target.libraries() != nullptr) answer += ";qXfer:libraries-svr4:read+";
  // A GDB that was built without expat leaves this feature out, and aborts if offered a recording.
  const auto names_xml = [](const std::string& feature) {
    return feature.starts_with("xmlRegisters=");
  };
  if (std::ranges::any_of(asked.features, names_xml))
    answer += recording_abilities;
  else if (!asked.features.empty())
    tool::say(
        "this debugger reads no XML (GDB needs expat for that), so it can't step backwards; "
        "'monitor history' shows the branches");
  return answer;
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
  if (asked.command == "exit")
    told_to_exit_ = true;
  else
    console_text_ = run_monitor_command(shared_, asked.command);
  return "OK";
}

std::string stub::take_console_output() {
  constexpr std::size_t bytes_at_once = 1024;
  std::string packets;
  for (std::size_t done = 0; done < console_text_.size(); done += bytes_at_once)
    packets +=
        frame_packet('O' + to_hex(std::string_view(console_text_).substr(done, bytes_at_once)));
  console_text_.clear();
  return packets;
}

}  // namespace bts::gdb
