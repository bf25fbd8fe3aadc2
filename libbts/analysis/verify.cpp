// SPDX-License-Identifier: MIT
#include <bts/timeline.hpp>
#include <bts/verify.hpp>

#include "analysis/code_reader.hpp"
#include "analysis/straight_line.hpp"

namespace bts {
namespace {

enum class outcome : std::uint8_t { holds, without_code, ambiguous, broken };

struct line_check {
  outcome result = outcome::holds;
  break_reason reason{};
  branch_kind recorded_kind{};  // The kind that was checked.
  std::uint64_t at = 0;
  sequence_number valid_until = 0;
};

line_check broken(break_reason reason, std::uint64_t at) {
  return {.result = outcome::broken, .reason = reason, .at = at};
}

line_check failed_fetch(fetch_status status, std::uint64_t at) {
  if (status == fetch_status::unavailable) return {.result = outcome::without_code};
  return broken(
      status == fetch_status::unmapped ? break_reason::no_code : break_reason::bad_instruction, at);
}

// The kernel emulates a call into this page, return included.
bool is_vsyscall(std::uint64_t address) {
  return address >> 12 == 0xffffffffff600;
}

line_check check_line(code_reader& reader, std::uint64_t start, std::uint64_t end) {
  if (start == unknown_start || is_vsyscall(start)) return {};
  if (end < start) return broken(break_reason::backwards, end);
  for (std::uint64_t at = start; at != end;) {
    const fetched_instruction next = reader.fetch(at);
    if (next.status != fetch_status::decoded) return failed_fetch(next.status, at);
    if (next.length > end - at) return broken(break_reason::off_boundary, at);
    if (!next.can_fall_through) return broken(break_reason::passed_branch, at);
    at += next.length;
  }
  return {};
}

line_check check_branch(code_reader& reader, const record& taken) {
  const fetched_instruction found = reader.fetch(taken.from());
  if (found.status != fetch_status::decoded) return failed_fetch(found.status, taken.from());
  if (found.kind == branch_kind::unknown) return broken(break_reason::not_a_branch, taken.from());
  if (taken.kind() != branch_kind::unknown && taken.kind() != found.kind)
    return broken(break_reason::wrong_kind, taken.from());
  if (found.target && *found.target != taken.to())
    return broken(break_reason::wrong_target, *found.target);
  return {};
}

class verifier {
 public:
  verifier(resolver::implementation& code, thread_id thread, std::size_t max_breaks,
           bool starts_late)
      : code_(code), thread_(thread), max_breaks_(max_breaks), may_change_mode_(starts_late) {}

  void on_records(sequence_number sequence, std::span<const record> records) {
    for (const record& entry : records) {
      if (entry.is_branch()) [[likely]] {
        on_branch(sequence, entry);
      } else if (loses_branches(entry)) {
        ++found_.gaps;
        start_ = unknown_start;
      }
      ++sequence;
    }
  }

  void on_event(const event& happened) {
    const std::optional<flow_cut> cut = cut_by(happened);
    if (!cut) return;
    if (cut->end && !was_removed(happened.sequence)) {
      code_reader reader(code_, thread_, happened.sequence);
      const line_check line =
          in_either_mode(reader, *cut->end, [&] { return check_line(reader, start_, *cut->end); });
      if (line.result == outcome::broken && !reader.ambiguous())
        add_break(happened.sequence, line, *cut->end, std::nullopt);
    }
    start_ = cut->next_start.value_or(unknown_start);
  }

  verification finish() { return std::move(found_); }

 private:
  void on_branch(sequence_number sequence, const record& taken) {
    line_check& step = steps_.find_or_add({start_, taken.from(), taken.to()}).first;
    if (sequence >= step.valid_until || step.recorded_kind != taken.kind()) [[unlikely]]
      step = check_step(sequence, taken);
    ++found_.branches;
    if (step.result != outcome::holds) [[unlikely]] {
      found_.without_code += step.result == outcome::without_code;
      found_.ambiguous += step.result == outcome::ambiguous;
      if (step.result == outcome::broken) add_break(sequence, step, taken.from(), taken.to());
    }
    start_ = taken.to();
  }

  // A trace does not say which mode a far branch has led to. From then on, a line in the lowest
  // 4 GiB is broken only if it is so both as 64-bit and as 32-bit code.
  template <typename Check>
  line_check in_either_mode(code_reader& reader, std::uint64_t end, Check check) const {
    const line_check usual = check();
    if (usual.result != outcome::broken || !may_change_mode_ || end > UINT32_MAX) return usual;
    reader.use_other_mode();
    const line_check other = check();
    return other.result == outcome::holds ? other : usual;
  }

  [[gnu::noinline]] line_check check_step(sequence_number sequence, const record& taken) {
    code_reader reader(code_, thread_, sequence);
    line_check step = in_either_mode(reader, taken.from(), [&] {
      const line_check line = check_line(reader, start_, taken.from());
      if (line.result == outcome::broken) return line;
      const line_check end = check_branch(reader, taken);
      return end.result != outcome::holds ? end : line;
    });
    may_change_mode_ |= reader.fetch(taken.from()).is_far;
    if (step.result == outcome::broken && reader.ambiguous()) step.result = outcome::ambiguous;
    step.recorded_kind = taken.kind();
    step.valid_until = reader.valid().total;
    return step;
  }

  // A line can end by unmapping itself, or share its sequence number with a later exec.
  bool was_removed(sequence_number sequence) {
    const code_state now = code_.timeline(thread_).at(start_, sequence);
    return sequence > 0 && !now.mapping && now.valid.oldest == sequence;
  }

  [[gnu::noinline]] void add_break(sequence_number sequence, const line_check& step,
                                   std::uint64_t end, std::optional<std::uint64_t> target) {
    if (found_.break_count++ >= max_breaks_) return;
    const auto where = [&](std::uint64_t at) { return &code_.locate(thread_, sequence, at); };
    found_.breaks.push_back({step.reason, sequence, where(start_ == unknown_start ? end : start_),
                             where(end), target ? where(*target) : nullptr, where(step.at)});
  }

  resolver::implementation& code_;
  thread_id thread_;
  std::size_t max_breaks_;
  bool may_change_mode_;  // It has taken a far branch, or may have before its history begins.
  std::uint64_t start_ = unknown_start;
  flat_map<flow_step, line_check> steps_;
  verification found_;
};

}  // namespace

verification verify(resolver& code, thread_id thread, std::size_t max_breaks) {
  verifier checker(code.internals(), thread, max_breaks,
                   code.source().records(thread).range().oldest > 0);
  timeline(code.source(), thread).slice(all_time).replay(checker);
  return checker.finish();
}

}  // namespace bts
