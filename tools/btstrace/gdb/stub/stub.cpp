// SPDX-License-Identifier: MIT
// Dispatch, the terms of the connection, and the choice of a thread.
#include "stub.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "gdb/protocol/encoding.hpp"
#include "gdb/protocol/framing.hpp"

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

std::optional<std::string> stub::answer(std::string_view packet) {
  const request::any asked = parse_request(packet);
  reply given = std::visit([this](const auto& each) { return serve(each); }, asked);
  if (given) return *std::move(given);
  return needs_numbered_error(asked) ? "E01" : error_reply(given.error().text());
}

stub::reply stub::serve(const request::unknown&) {
  return "";
}

stub::reply stub::serve(const request::malformed& asked) {
  return error{error_code::bad_format, asked.reason};
}

stub::reply stub::serve(const request::supported& asked) {
  const auto has = [&](std::string_view feature) {
    return std::ranges::count(asked.features, feature) != 0;
  };
  multiprocess_ = has("multiprocess+");
  names_breakpoints_ = has("swbreak+") && has("hwbreak+");
  control_.policy.report_forks = multiprocess_ && has("fork-events+") && has("vfork-events+");
  control_.policy.report_execs = has("exec-events+");
  control_.policy.report_nothing_runs = has("no-resumed+");
  return fmt::format("PacketSize={:x};{}", max_packet_size, abilities);
}

stub::reply stub::serve(const request::stop_acknowledging&) {
  acknowledges_ = false;
  return "OK";
}

stub::reply stub::serve(const request::extended_mode&) {
  extended_ = true;
  return "OK";
}

stub::reply stub::serve(const request::monitor& asked) {
  if (asked.command == "exit") {
    told_to_exit_ = true;
    return "OK";
  }
  if (asked.command == "source") {
    const thread& which = *BTS_TRY(thread_of_selected_process());
    return to_hex(fmt::format("{}\n", name(which.tracer().source())));
  }
  return to_hex(
      "monitor source  Show which source records the branches\n"
      "monitor exit    End the stub\n");
}

stub::reply stub::serve(const request::select_thread& asked) {
  const auto matching = target_.threads(asked.thread);
  (asked.for_resuming ? selected_for_resuming_ : selected_) = asked.thread;
  if (matching.empty() && asked.thread.tid > 0)
    return error{error_code::not_found, "no such thread"};
  return "OK";
}

stub::reply stub::serve(const request::current_thread&) {
  const thread& which = *BTS_TRY(thread_of_selected_process());
  return "QC" + name_of(which.owner->pid, which.tid);
}

stub::reply stub::serve(const request::thread_alive& asked) {
  if (target_.find_thread(asked.thread) == nullptr)
    return error{error_code::not_found, "no such thread"};
  return "OK";
}

result<thread*> stub::selected_thread() {
  thread* found =
      selected_.tid > 0 ? target_.find_thread(selected_.tid) : target_.find_thread(selected_);
  if (found == nullptr) return error{error_code::not_found, "no such thread"};
  return found;
}

result<thread*> stub::thread_of_selected_process() {
  if (auto chosen = selected_thread(); chosen && !(*chosen)->is_zombie()) return chosen;
  thread* other = target_.find_thread(thread_pattern{.pid = selected_.pid});
  if (other == nullptr) return error{error_code::not_found, "no such process"};
  return other;
}

void stub::select(const thread& which) {
  selected_ = {which.owner->pid, which.tid};
}

std::string stub::name_of(pid_t pid, pid_t tid) const {
  return multiprocess_ ? fmt::format("p{:x}.{:x}", pid, tid) : fmt::format("{:x}", tid);
}

}  // namespace bts::gdb
