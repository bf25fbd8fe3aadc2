// SPDX-License-Identifier: MIT
#include "views/wording.hpp"

#include <sys/wait.h>

#include <cstring>

#include <fmt/core.h>

#include <bts/escape.hpp>
#include <bts/system_calls.hpp>

namespace bts::tool {
namespace {

bool shows_full_names = false;

class event_describer {
 public:
  event_describer(resolver& code, thread_id thread, sequence_number sequence)
      : code_(code), thread_(thread), sequence_(sequence) {}

  std::string operator()(const thread_started& start) const {
    if (start.parent_tid == 0) return "recording began at " + at(start.pc);
    return fmt::format("started by thread {} at {}", start.parent_tid, at(start.pc));
  }
  std::string operator()(const thread_ended& end) const {
    return (end.detached ? "recording ended" : wait_status_text(end.wait_status)) +
           (end.pc != 0 ? " at " + at(end.pc) : "");
  }
  std::string operator()(const signal_delivered& signal) const {
    return signal_text(signal.number) + " at " + at(signal.pc) +
           (signal.handler != 0 ? ", handled by " + at(signal.handler) : ", fatal");
  }
  std::string operator()(const signal_returned& move) const {
    return "signal handler returned to " + at(move.to);
  }
  std::string operator()(const pc_moved& move) const {
    return "a debugger moved the thread from " + at(move.from) + " to " + at(move.to);
  }
  std::string operator()(const rseq_aborted& move) const {
    return "restartable sequence aborted at " + at(move.from) + ", to " + at(move.to);
  }
  std::string operator()(const program_executed& exec) const {
    return "exec " + printable(exec.path);
  }
  std::string operator()(const code_mapped& mapped) const {
    const code_mapping& mapping = *mapped.mapping;
    return fmt::format("mapped {} at {:#x}-{:#x}",
                       mapping.path.empty() ? "anonymous code" : printable(mapping.path),
                       mapping.start, mapping.end);
  }
  std::string operator()(const code_unmapped& unmapped) const {
    const auto gone = code_.find_unloaded(thread_, sequence_, unmapped.start);
    return fmt::format("unmapped {} at {:#x}-{:#x}",
                       gone ? printable(gone->was->module->path) : "code", unmapped.start,
                       unmapped.end);
  }
  std::string operator()(const code_saved& saved) const {
    return fmt::format("saved {} of code at {:#x}", count_text(saved.copy->contents.size(), "byte"),
                       saved.copy->address);
  }

 private:
  [[nodiscard]] std::string at(std::uint64_t address) const {
    return place_text(code_, code_.locate(thread_, sequence_, address));
  }

  resolver& code_;
  thread_id thread_;
  sequence_number sequence_;
};

std::string_view gap_text(gap_reason reason) {
  switch (reason) {
    case gap_reason::overwritten:
      return "overwritten before it was read";
    case gap_reason::restartable_sequence:
      return "a restartable sequence ran unrecorded";
    case gap_reason::corrupted:
      return "the program wrote over its own trace";
    case gap_reason::source_lost:
      return "the source could not record";
    case gap_reason::untraceable:
      return "the source could not follow the thread";
    case gap_reason::damaged_file:
      return "this part of the file is damaged";
    case gap_reason::schedule_lost:
      return "schedule records were lost, but no branches";
    default:
      return "records are missing";
  }
}

}  // namespace

void use_full_names() {
  shows_full_names = true;
}

std::string name_text(std::string_view name) {
  return shows_full_names ? printable(name) : printable(short_name(name));
}

std::string address_text(std::uint64_t address) {
  return fmt::format("{:#x}", address);
}

std::string count_text(std::uint64_t count, std::string_view one, std::string_view many) {
  if (count != 1 && many.empty()) return fmt::format("{} {}s", count, one);
  return fmt::format("{} {}", count, count == 1 ? one : many);
}

std::string signal_text(int number) {
  const char* name = sigabbrev_np(number);
  return name ? fmt::format("SIG{}", name) : fmt::format("signal {}", number);
}

std::string errno_text(int number) {
  const char* name = strerrorname_np(number);
  return name ? name : fmt::format("error {}", number);
}

std::string system_call_text(int number, bool is_32_bit) {
  const std::string_view name = system_call_name(number, is_32_bit);
  return name.empty() ? fmt::format("system call {}", number) : std::string(name);
}

std::string system_call_text(const failed_call& call) {
  return system_call_text(call.number, call.is_32_bit);
}

std::string wait_status_text(int wait_status) {
  if (WIFSIGNALED(wait_status)) return "was killed by " + signal_text(WTERMSIG(wait_status));
  return fmt::format("exited with status {}", WEXITSTATUS(wait_status));
}

std::string thread_text(const thread_info& thread) {
  std::string text = fmt::format("thread {}", thread.tid);
  if (!thread.name.empty()) text += " (" + printable(thread.name) + ")";
  if (thread.pid != thread.tid) text += fmt::format(" of process {}", thread.pid);
  return text;
}

std::string_view kind_text(branch_kind kind) {
  switch (kind) {
    case branch_kind::conditional:
      return "cond";
    case branch_kind::jump:
      return "jump";
    case branch_kind::indirect_jump:
      return "jump*";
    case branch_kind::call:
      return "call";
    case branch_kind::indirect_call:
      return "call*";
    case branch_kind::ret:
      return "ret";
    default:
      return "?";
  }
}

std::string offset_text(const place& where) {
  if (!where.mapping || where.mapping->path.empty()) return address_text(where.address);
  return printable(where.module->name) + "+" + address_text(where.file_offset);
}

std::string function_text(const place& where) {
  return where.function ? name_text(where.function->name) : offset_text(where);
}

std::string line_text(const source_frame& frame) {
  const std::string name = printable(frame.file.substr(frame.file.rfind('/') + 1));
  return frame.line != 0 ? fmt::format("{}:{}", name, frame.line) : name;
}

std::string location_text(resolver& code, const place& where) {
  const auto frames = code.source_frames(where);
  return frames.empty() || frames[0].file.empty() ? offset_text(where) : line_text(frames[0]);
}

std::string place_text(resolver& code, const place& where, std::size_t inline_depth) {
  const auto frames = code.source_frames(where).subspan(inline_depth);
  const std::string function =
      frames.size() > 1 ? name_text(frames[0].function) : function_text(where);
  const std::string location =
      frames.empty() || frames[0].file.empty() ? offset_text(where) : line_text(frames[0]);
  const bool has_name = where.function && where.function->has_name();
  return (has_name ? function + " (" + location + ")" : location) +
         (where.ambiguous ? " [ambiguous]" : "");
}

std::string entry_text(resolver& code, thread_id thread, sequence_number sequence,
                       const place& target) {
  if (target.mapping) return function_text(target);
  const auto gone = code.find_unloaded(thread, sequence, target.address);
  return gone ? function_text(*gone->was) + " [unloaded]" : function_text(target) + " [no code]";
}

std::string event_text(resolver& code, thread_id thread, const event& happened) {
  return std::visit(event_describer(code, thread, happened.sequence), happened.what);
}

std::string record_text(const record& entry) {
  constexpr std::uint64_t ns_per_second = 1'000'000'000;
  const std::optional<schedule> change = entry.as_schedule();
  if (!change) return fmt::format("gap: {}", gap_text(entry.as_gap().value_or(gap{}).reason));
  return fmt::format("{} at {}.{:09} s{}", change->arrives ? "arrives on a CPU" : "departs its CPU",
                     change->time_ns / ns_per_second, change->time_ns % ns_per_second,
                     change->exact_place ? "" : ", here or earlier");
}

bool is_tail_call(const resolved_branch& taken) {
  const bool is_jump = taken.kind == branch_kind::jump || taken.kind == branch_kind::conditional ||
                       taken.kind == branch_kind::indirect_jump;
  return is_jump && taken.to->is_function_entry() && taken.from->function &&
         taken.to->function != taken.from->function->whole &&
         taken.to->function->origin != function_origin::label && !taken.from->is_stub();
}

}  // namespace bts::tool
