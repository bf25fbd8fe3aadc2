// SPDX-License-Identifier: MIT
// The report for programs. Names are whole, and what is not known is left out.
#include <sys/wait.h>

#include "views/json_fields.hpp"
#include "views/report.hpp"
#include "views/trigger_wording.hpp"
#include "views/wait_wording.hpp"

namespace bts::tool {
namespace {

json_fields& add_wait_status(json_fields& fields, int wait_status) {
  return WIFSIGNALED(wait_status) ? fields.number("signal", WTERMSIG(wait_status))
                                  : fields.number("exit_status", WEXITSTATUS(wait_status));
}

std::string clue_object(resolver& code, const clue& fact) {
  json_fields fields;
  fields.text("role", name(fact.role));
  if (fact.at) add_place(fields, code, *fact.at, fact.inline_depth);
  if (fact.role == clue_role::printed_culprit) {
    fields.text("function", fact.printed.function).text("file", fact.printed.file);
    fields.number("line", fact.printed.line);
  }
  if (fact.tid != 0) fields.number("tid", fact.tid);
  if (fact.sequence) fields.number("seq", *fact.sequence);
  if (fact.target) {
    json_fields target;
    fields.raw("target", add_place(target, code, *fact.target).object());
  }
  if (fact.kind != branch_kind::unknown) fields.text("branch", name(fact.kind));
  if (fact.signal != 0) fields.number("signal", fact.signal);
  if (const failed_call* call = fact.call.get()) {
    fields.text("system_call", system_call_text(*call)).number("errno", call->error_number);
    fields.text("errno_name", errno_text(call->error_number)).number("times", call->times);
  }
  return fields.object();
}

std::string cause_object(const diagnosis& found) {
  json_fields fields;
  fields.text("kind", name(found.kind())).flag("crash", found.is_crash());
  fields.number("tid", found.thread().tid).number("seq", found.steps().range().total);
  if (found.signal() != 0)
    fields.number("signal", found.signal()).text("signal_name", signal_text(found.signal()));
  if (const auto address = found.address()) fields.address("address", *address);
  if (found.state_of_address() != address_state::unknown)
    fields.text("address_state", name(found.state_of_address()));
  const auto encode = [&](const clue* fact) { return clue_object(found.code(), *fact); };
  return fields.raw("places", json_array(found.clues(), encode)).object();
}

// An inlined call is a frame of its own, as in the text.
std::string frame_array(resolver& code, std::span<const backtrace_frame* const> frames) {
  std::vector<std::string> objects;
  for (const backtrace_frame* frame : frames) {
    if (frame->is_stub && frame != frames.front()) continue;
    const std::size_t count = std::max<std::size_t>(code.source_frames(*frame->at).size(), 1);
    for (std::size_t depth = 0; depth < count; ++depth) {
      json_fields fields;
      add_place(fields, code, *frame->at, depth).flag("unwound", frame->is_unwound);
      if (depth + 1 == count && frame->origin == frame_origin::tail_call)
        fields.flag("tail_call", true);
      if (depth + 1 == count && frame->origin == frame_origin::signal)
        fields.number("signal", frame->signal);
      objects.push_back(fields.object());
    }
  }
  return json_array(objects, std::identity());
}

std::string thread_object(const report& whole, const diagnosis& found) {
  const trace& source = whole.source;
  const thread_info& thread = found.thread();
  json_fields fields;
  fields.number("tid", thread.tid).number("pid", thread.pid).text("name", thread.name);
  if (const thread_ended* end = found.end(); end && !end->detached)
    add_wait_status(fields, end->wait_status);
  if (const auto process = process_of(source, thread.id)) {
    std::vector<const process_description*> parents;
    for (auto* parent = process->parent.get(); parent; parent = parent->parent.get())
      parents.push_back(parent);
    fields.raw("command", json_array(process->command, json_string));
    fields.raw("parents", json_array(parents, [](const process_description* parent) {
                 return json_fields()
                     .number("pid", parent->pid)
                     .raw("command", json_array(parent->command, json_string))
                     .object();
               }));
  }
  fields.raw("cause", cause_object(found));
  if (const thread_wait* wait = whole.waits ? whole.waits->of(thread.id) : nullptr)
    fields.raw("wait", wait_object(*whole.code, *wait));
  fields.raw("machinery", frame_array(found.code(), found.machinery()));
  fields.raw("stack", frame_array(found.code(), found.stack()));
  return fields.flag("stack_complete", found.is_stack_complete()).object();
}

std::string bystander_object(const report& whole, const bystander& other) {
  json_fields fields;
  fields.number("tid", other.thread.tid).text("name", other.thread.name);
  fields.number("seq", other.sequence);
  if (other.moment != bystander_moment::unknown) {
    fields.text("moment", other.moment == bystander_moment::at_crash ? "at_crash" : "at_end");
    fields.number("distance_ns", other.distance_ns);
  }
  if (other.call) {
    fields.text("system_call", system_call_text(other.call->number, other.call->is_32_bit));
    fields.number("waited_ns", other.time_in_call_ns);
  }
  if (const thread_wait* wait = whole.wait_of(other))
    fields.raw("wait", wait_object(*whole.code, *wait));
  if (!other.position) return fields.object();
  fields.raw("last_called", json_array(other.last_called, [&](const place* entry) {
               json_fields callee;
               return add_place(callee, *whole.code, *entry).object();
             }));
  return fields.raw("stack", frame_array(*whole.code, other.position->stack())).object();
}

std::string main_cause_object(const report& found) {
  if (found.is_about_deadlock())
    return deadlock_cause_object(*found.code, found.waits->deadlocks().front());
  return found.threads.empty() ? R"({"kind":"none","crash":false,"places":[]})"
                               : cause_object(found.threads.front());
}

void add_threads_together(json_fields& fields, const report& found) {
  if (!found.waits) return;
  fields.raw("deadlocks", json_array(found.waits->deadlocks(), [&](const deadlock& cycle) {
               return json_array(
                   cycle, [&](const thread_wait* wait) { return wait_object(*found.code, *wait); });
             }));
  fields.raw("other_threads", json_array(found.bystanders, [&](const auto& other) {
               return bystander_object(found, *other);
             }));
}

std::string_view end_name(run_end end) {
  switch (end) {
    case run_end::exited:
      return "exited";
    case run_end::detached:
      return "detached";
    case run_end::snapshot:
      return "snapshot";
    default:
      return "unknown";
  }
}

}  // namespace

void print_json_report(const report& found, output& out) {
  json_fields fields;
  fields.number("pid", found.run.pid).raw("command", json_array(found.run.command, json_string));
  fields.text("end", end_name(found.run.end));
  if (found.run.end == run_end::exited) add_wait_status(fields, found.run.wait_status);
  if (found.trigger) fields.raw("trigger", trigger_object(*found.code, *found.trigger));
  fields.raw("cause", main_cause_object(found));
  add_threads_together(fields, found);
  fields.raw("threads", json_array(found.threads, [&](const diagnosis& thread) {
               return thread_object(found, thread);
             }));
  out.line(fields.number("threads_left_out", found.threads_left_out).object());
}

}  // namespace bts::tool
