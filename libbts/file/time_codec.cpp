// SPDX-License-Identifier: MIT
#include "file/time_codec.hpp"

namespace bts::file {
namespace {

// Sums and differences of such times can't overflow.
constexpr std::uint64_t max_time_ns = std::uint64_t{1} << 62;

constexpr unsigned activity_mask = 7;
constexpr unsigned at_branch_flag = 8;
constexpr unsigned slack_shift = 4;
constexpr unsigned unfinished_flag = 1;
constexpr unsigned narrow_call_flag = 2;

// A call's arguments are stored relative to those of the last call like it.
class recent_arguments {
 public:
  auto& of(int number) { return table_[static_cast<unsigned>(number) % table_.size()]; }

 private:
  std::array<decltype(timed_syscall::arguments), 64> table_{};
};

void write_calls(wire_writer out, const time_block& block) {
  recent_arguments recent;
  sequence_number sequence = block.marks.front().sequence;
  std::uint64_t time_ns = block.marks.front().time_ns;
  out(block.calls.size());
  for (const timed_syscall& call : block.calls) {
    out(call.sequence - sequence, fold_sign(call.start_ns - time_ns), call.end_ns - call.start_ns,
        call.number,
        (call.has_returned ? 0 : unfinished_flag) | (call.is_32_bit ? narrow_call_flag : 0),
        fold_sign(call.result));
    auto& last = recent.of(call.number);
    for (std::size_t i = 0; i < last.size(); ++i) out(fold_sign(call.arguments[i] - last[i]));
    last = call.arguments;
    sequence = call.sequence;
    time_ns = call.end_ns;
  }
}

// Adds the next number to `value`, which must not pass `limit`.
std::uint64_t advance_within(wire_reader& in, std::uint64_t& value, std::uint64_t limit) {
  const std::uint64_t step = in.number();
  in.require(value <= limit && step <= limit - value);
  return value += step;
}

void read_marks(wire_reader& in, sequence_number sequence, sequence_number last,
                std::vector<time_mark>& marks) {
  std::uint32_t slack_ns = 0;
  for (time_mark& mark : marks) {
    mark.sequence = advance_within(in, sequence, last);
    const std::uint64_t tag = in.number();
    if ((tag & activity_mask) <= static_cast<unsigned>(activity::stalled))
      mark.then = static_cast<activity>(tag & activity_mask);
    mark.is_at_branch = (tag & at_branch_flag) != 0;
    mark.slack_ns = slack_ns += static_cast<std::uint32_t>(unfold_sign(tag >> slack_shift));
  }
  std::uint64_t time_ns = 0;
  for (time_mark& mark : marks) mark.time_ns = advance_within(in, time_ns, max_time_ns);
}

void read_calls(wire_reader& in, sequence_number last, time_block& block) {
  recent_arguments recent;
  sequence_number sequence = block.marks.front().sequence;
  std::uint64_t time_ns = block.marks.front().time_ns;
  for (std::uint64_t left = in.number(); left > 0 && in.ok(); --left) {
    timed_syscall& call = block.calls.emplace_back();
    call.sequence = advance_within(in, sequence, last);
    call.start_ns = time_ns += unfold_sign(in.number());
    call.end_ns = advance_within(in, time_ns, max_time_ns);
    in(call.number);
    const std::uint64_t flags = in.number();
    call.has_returned = (flags & unfinished_flag) == 0;
    call.is_32_bit = (flags & narrow_call_flag) != 0;
    call.result = static_cast<std::int64_t>(unfold_sign(in.number()));
    auto& arguments = recent.of(call.number);
    for (std::uint64_t& argument : arguments) argument += unfold_sign(in.number());
    call.arguments = arguments;
  }
}

}  // namespace

std::array<bytes, 3> encode_times(const time_block& block) {
  std::array<bytes, 3> parts;
  wire_writer places(parts[0]);
  wire_writer times(parts[1]);
  const time_spent& spent = block.spent_before;
  places(spent.running_ns, spent.system_call_ns, spent.stopped_ns, spent.stalled_ns,
         block.marks.size());
  time_mark last{block.marks.front().sequence};
  for (const time_mark& mark : block.marks) {
    places(mark.sequence - last.sequence,
           fold_sign(std::uint64_t{mark.slack_ns} - last.slack_ns) << slack_shift |
               (mark.is_at_branch ? at_branch_flag : 0) | static_cast<unsigned>(mark.then));
    times(mark.time_ns - last.time_ns);
    last = mark;
  }
  write_calls(wire_writer(parts[2]), block);
  return parts;
}

std::optional<time_block> decode_times(byte_view payload, sequence_number first,
                                       sequence_number last) {
  wire_reader in(payload);
  time_block block;
  time_spent& spent = block.spent_before;
  std::size_t mark_count = 0;
  in(spent.running_ns, spent.system_call_ns, spent.stopped_ns, spent.stalled_ns, mark_count);
  if (mark_count == 0 || mark_count > max_block_marks) return std::nullopt;
  block.marks.resize(mark_count);
  read_marks(in, first, last, block.marks);
  read_calls(in, last, block);
  if (!in.ok() || block.marks.front().sequence != first) return std::nullopt;
  return block;
}

}  // namespace bts::file
