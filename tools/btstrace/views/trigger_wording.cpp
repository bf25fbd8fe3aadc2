// SPDX-License-Identifier: MIT
#include "views/trigger_wording.hpp"

#include <algorithm>
#include <vector>

#include <fmt/core.h>

#include <bts/escape.hpp>
#include <bts/slow_call.hpp>

#include "views/json_fields.hpp"
#include "views/time_wording.hpp"
#include "views/wording.hpp"

namespace bts::tool {
namespace {

// Which of the source frames at the trigger's address is meant.
std::size_t depth_of_trigger(resolver& code, const fired_trigger& fired, const place& where) {
  const std::size_t outermost = std::max<std::size_t>(code.source_frames(where).size(), 1) - 1;
  if (fired.kind == trigger_kind::reach) return 0;
  // The innermost frame of a request is bts_snapshot() itself.
  return fired.kind == trigger_kind::request ? std::min<std::size_t>(outermost, 1) : outermost;
}

const place& trigger_place(resolver& code, const fired_trigger& fired) {
  return code.locate(fired.thread, fired.sequence, fired.address);
}

thread_info triggered_thread(const trace& source, const fired_trigger& fired) {
  const std::vector<thread_info> threads = source.threads();
  const auto found = std::ranges::find(threads, fired.thread, &thread_info::id);
  return found != threads.end() ? *found : thread_info{};
}

std::string deed_text(resolver& code, const fired_trigger& fired) {
  const place& where = trigger_place(code, fired);
  const std::string thread = thread_text(triggered_thread(code.source(), fired));
  switch (fired.kind) {
    case trigger_kind::call:
      return fmt::format("{} was called in {}", function_text(where), thread);
    case trigger_kind::slow_call:
      return fmt::format("{} took {}, more than {}, in {}", function_text(where),
                         duration_text(fired.duration_ns), duration_text(fired.limit_ns), thread);
    case trigger_kind::request:
      return fmt::format("{} asked for it in {}{}",
                         place_text(code, where, depth_of_trigger(code, fired, where)), thread,
                         fired.text.empty() ? "" : ": " + printable(fired.text));
    default:
      return fmt::format("{} was reached in {}", place_text(code, where), thread);
  }
}

}  // namespace

void print_trigger(resolver& code, const fired_trigger& fired, output& out) {
  out.line(fmt::format("Snapshot {}: {}", fired.number, deed_text(code, fired)), style::heading);
  if (fired.kind != trigger_kind::slow_call) return;
  if (fired.held_ns > fired.duration_ns / 10)
    out.line("  " + duration_text(fired.held_ns) +
             " of that is the tracer's, and did not count towards the limit");
  out.line();
  print_breakdown(code, fired.thread, breakdown_of(code, fired), out);
}

std::string trigger_object(resolver& code, const fired_trigger& fired) {
  json_fields fields;
  fields.text("kind", name(fired.kind)).number("number", fired.number);
  fields.number("tid", triggered_thread(code.source(), fired).tid).number("seq", fired.sequence);
  fields.number("time_ns", fired.time_ns);
  fields.text(fired.kind == trigger_kind::request ? "reason" : "location", fired.text);
  const place& where = trigger_place(code, fired);
  add_place(fields, code, where, depth_of_trigger(code, fired, where));
  if (fired.kind != trigger_kind::slow_call) return fields.object();
  fields.number("duration_ns", fired.duration_ns).number("held_ns", fired.held_ns);
  fields.number("limit_ns", fired.limit_ns);
  return fields.raw("time", breakdown_json(breakdown_of(code, fired))).object();
}

}  // namespace bts::tool
