// SPDX-License-Identifier: MIT
#include "views/jsonl_printer.hpp"

#include <sys/wait.h>

#include <charconv>

#include <fmt/core.h>

#include "views/json_fields.hpp"
#include "views/wording.hpp"

namespace bts::tool {
namespace {

// Each adds an event's fields and returns its type.
struct event_encoder {
  json_fields& fields;

  std::string_view operator()(const thread_started& start) const {
    fields.address("pc", start.pc).number("parent_tid", start.parent_tid);
    return "thread_started";
  }
  std::string_view operator()(const thread_ended& end) const {
    fields.address("pc", end.pc).flag("detached", end.detached);
    if (!end.detached && WIFSIGNALED(end.wait_status))
      fields.number("signal", WTERMSIG(end.wait_status));
    else if (!end.detached)
      fields.number("exit_status", WEXITSTATUS(end.wait_status));
    if (end.ended_process) fields.flag("ended_process", true);
    return "thread_ended";
  }
  std::string_view operator()(const signal_delivered& signal) const {
    fields.number("signal", signal.number).text("name", signal_text(signal.number));
    fields.number("code", signal.code).address("fault_address", signal.fault_address);
    fields.address("pc", signal.pc).flag("fatal", signal.handler == 0);
    if (signal.handler != 0) fields.address("handler", signal.handler);
    return "signal_delivered";
  }
  std::string_view operator()(const signal_returned& move) const {
    fields.address("pc", move.from).address("new_pc", move.to);
    return "signal_returned";
  }
  std::string_view operator()(const pc_moved& move) const {
    fields.address("pc", move.from).address("new_pc", move.to);
    return "pc_moved";
  }
  std::string_view operator()(const rseq_aborted& move) const {
    fields.address("pc", move.from).address("new_pc", move.to);
    return "rseq_aborted";
  }
  std::string_view operator()(const program_executed& exec) const {
    fields.text("path", exec.path).address("pc", exec.pc).flag("is_32_bit", exec.is_32_bit);
    return "program_executed";
  }
  std::string_view operator()(const code_mapped& mapped) const {
    const code_mapping& mapping = *mapped.mapping;
    std::string build_id;
    for (const std::uint8_t byte : mapping.build_id) build_id += fmt::format("{:02x}", byte);
    fields.range(mapping.start, mapping.end).text("path", mapping.path);
    fields.address("offset", mapping.file_offset).text("build_id", build_id);
    return "code_mapped";
  }
  std::string_view operator()(const code_unmapped& unmapped) const {
    fields.range(unmapped.start, unmapped.end).number("by_tid", unmapped.by_tid);
    return "code_unmapped";
  }
  std::string_view operator()(const code_saved& saved) const {
    fields.range(saved.copy->address, saved.copy->address + saved.copy->contents.size());
    return "code_saved";
  }
};

std::string_view kind_fields(branch_kind kind) {
  switch (kind) {
    case branch_kind::conditional:
      return R"(,"kind":"conditional")";
    case branch_kind::jump:
      return R"(,"kind":"jump")";
    case branch_kind::indirect_jump:
      return R"(,"kind":"jump","indirect":true)";
    case branch_kind::call:
      return R"(,"kind":"call")";
    case branch_kind::indirect_call:
      return R"(,"kind":"call","indirect":true)";
    case branch_kind::ret:
      return R"(,"kind":"return")";
    default:
      return "";
  }
}

std::string inlined_array(std::span<const source_frame> frames) {
  return json_array(frames, [](const source_frame& frame) {
    return json_fields()
        .text("function", frame.function)
        .text("file", frame.file)
        .number("line", frame.line)
        .object();
  });
}

}  // namespace

jsonl_printer::jsonl_printer(resolver& code, const thread_info& thread, output& out)
    : code_(code),
      thread_(thread.id),
      times_(times_of(code.source(), thread.id)),
      thread_fields_(fmt::format(R"(","tid":{},"pid":{},"seq":)", thread.tid, thread.pid)),
      out_(out) {}

void jsonl_printer::begin_line(std::string_view type, sequence_number sequence) {
  out_.write(R"({"type":")");
  out_.write(type);
  add_number(thread_fields_, sequence);
}

// `key` is all that comes before the number.
void jsonl_printer::add_number(std::string_view key, std::uint64_t value) {
  char digits[20];
  out_.write(key);
  out_.write({digits, std::to_chars(std::begin(digits), std::end(digits), value).ptr});
}

void jsonl_printer::add_record(sequence_number sequence, const record& entry,
                               std::string_view more) {
  begin_line(name(entry.type()), sequence);
  if (const auto taken = entry.as_branch())
    add_branch(code_.resolve(thread_, sequence, *taken));
  else if (const auto change = entry.as_schedule())
    out_.write(json_fields()
                   .number("time_ns", change->time_ns)
                   .flag("exact_place", change->exact_place)
                   .take());
  else if (const auto missing = entry.as_gap())
    out_.write(json_fields().text("reason", name(missing->reason)).take());
  out_.write(more);
  out_.line("}");
}

void jsonl_printer::add_branch(const resolved_branch& taken) {
  if (!times_.empty()) {
    const moment when = times_.time_of(taken.sequence);
    add_number(R"(,"time_ns":)", when.ns);
    if (when.earliest_ns != 0) add_number(R"(,"earliest_ns":)", when.earliest_ns);
    if (when.latest_ns != end_of_time) add_number(R"(,"latest_ns":)", when.latest_ns);
  }
  out_.write(kind_fields(taken.kind));
  out_.write(fields_of(*taken.from, "from", from_fields_));
  out_.write(fields_of(*taken.to, "to", to_fields_));
  if (!taken.to->mapping)
    if (const auto gone = code_.find_unloaded(thread_, taken.sequence, taken.to->address))
      out_.write(json_fields().text("to_unloaded", gone->was->module->path).take());
  if (taken.from->ambiguous || taken.to->ambiguous) out_.write(R"(,"ambiguous":true)");
}

void jsonl_printer::add_event(const event& happened, std::optional<std::uint64_t> time_ns) {
  json_fields fields;
  if (!times_.empty())
    fields.number("time_ns", time_ns ? *time_ns : times_.time_of_event(happened.sequence).ns);
  begin_line(std::visit(event_encoder{fields}, happened.what), happened.sequence);
  out_.write(fields.take());
  out_.line("}");
}

void jsonl_printer::add_system_call(const located_syscall& found) {
  const timed_syscall& call = found.call;
  json_fields fields;
  fields.number("time_ns", call.start_ns).number("duration_ns", call.end_ns - call.start_ns);
  fields.text("name", system_call_text(call.number, call.is_32_bit)).number("number", call.number);
  if (call.is_32_bit) fields.flag("is_32_bit", true);
  fields.raw("arguments", json_array(call.arguments, [](std::uint64_t argument) {
               return json_string(address_text(argument));
             }));
  if (found.descriptor) fields.number("descriptor", *found.descriptor);
  fields.flag("returned", call.has_returned);
  if (call.has_returned) fields.number("result", call.result);
  if (was_cut_short(call)) fields.flag("interrupted", true);
  if (const int error = error_of(call)) fields.text("errno_name", errno_text(error));
  if (found.caller) {
    json_fields caller;
    fields.raw("caller", add_place(caller, code_, *found.caller, found.inline_depth).object());
  }
  begin_line("syscall", call.sequence);
  out_.write(fields.take());
  out_.line("}");
}

const std::string& jsonl_printer::fields_of(const place& where, std::string_view prefix,
                                            field_cache& cache) {
  const auto [entry, is_new] = cache.try_emplace(&where);
  if (!is_new) return entry->second;

  json_fields fields(prefix);
  fields.address("", where.address);
  if (where.function && where.function->has_name()) fields.text("_symbol", where.function->name);
  if (where.module)
    fields.text("_module", where.module->path).address("_offset", where.file_offset);
  const auto frames = code_.source_frames(where);
  if (!frames.empty()) fields.text("_file", frames[0].file).number("_line", frames[0].line);
  if (frames.size() > 1) fields.raw("_inlined", inlined_array(frames));
  return entry->second = fields.take();
}

}  // namespace bts::tool
