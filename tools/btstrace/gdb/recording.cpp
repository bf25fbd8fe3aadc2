// SPDX-License-Identifier: MIT
#include "recording.hpp"

#include <algorithm>

#include "x86/system_call.hpp"

namespace bts::gdb {
namespace {

// Events that move the program counter. Only these count in a trace_position.
bool moves_pc(const event& happened) {
  return std::holds_alternative<thread_started>(happened.what) ||
         std::holds_alternative<program_executed>(happened.what) ||
         std::holds_alternative<signal_delivered>(happened.what) ||
         std::holds_alternative<signal_returned>(happened.what) ||
         std::holds_alternative<pc_moved>(happened.what) ||
         std::holds_alternative<rseq_aborted>(happened.what);
}

// Takes records and events, oldest first.
class block_builder {
 public:
  block_builder(std::optional<std::uint64_t> begin, const code_check& is_readable)
      : begin_(begin), is_readable_(is_readable) {}

  // Says which record is next, or would be.
  void advance_to(sequence_number sequence) { now_ = sequence; }

  void add(const record& next) {
    if (next.is_branch()) return jump(next.from(), next.to());
    const auto missing = next.as_gap();
    if (!missing || missing->reason == gap_reason::schedule_lost) return;
    // All that is known of the block before a gap is its first instruction, and of the one after,
    // its last.
    if (begin_) close(*begin_);
    add_gap();
    begin_.reset();
    is_continuous_ = false;
  }

  // A block that an event cuts short ends with the instruction that was about to run. It shows
  // where the thread was, and for a fault it is the cause.
  void add(const event& next) {
    if (const auto* started = std::get_if<thread_started>(&next.what)) restart(started->pc);
    if (const auto* executed = std::get_if<program_executed>(&next.what)) restart(executed->pc);
    if (const auto* moved = std::get_if<pc_moved>(&next.what))
      if (moved->from != moved->to) jump(moved->from, moved->to);
    if (const auto* aborted = std::get_if<rseq_aborted>(&next.what))
      jump(aborted->from, aborted->to);
    if (const auto* returned = std::get_if<signal_returned>(&next.what))
      jump(returned->from - system_call_code.size(), returned->to);
    if (const auto* signal = std::get_if<signal_delivered>(&next.what))
      if (signal->handler != 0) jump(signal->pc, signal->handler);
  }

  // Whether the first block still begins where the builder was told, and none is missing.
  [[nodiscard]] bool is_continuous() const { return is_continuous_; }

  std::vector<block> finish(std::uint64_t pc) && {
    close(pc);
    // GDB takes the last instruction to be where the thread stands.
    if (blocks_.empty() || blocks_.back() == gap_block) blocks_.push_back({pc, pc});
    std::ranges::reverse(blocks_);
    return std::move(blocks_);
  }

 private:
  void close(std::uint64_t end) {
    const block ran{begin_.value_or(end), end};
    if (is_readable_ && !is_readable_(now_, ran)) return add_gap();
    blocks_.push_back(ran);
  }

  void add_gap() {
    if (!blocks_.empty() && blocks_.back() != gap_block) blocks_.push_back(gap_block);
  }

  void jump(std::uint64_t from, std::uint64_t to) {
    close(from);
    begin_ = to;
  }

  // GDB reads instructions from the memory of today, so a former program's blocks are of no use.
  void restart(std::uint64_t pc) {
    blocks_.clear();
    begin_ = pc;
    is_continuous_ = false;
  }

  std::optional<std::uint64_t> begin_;
  const code_check& is_readable_;
  sequence_number now_ = 0;
  std::vector<block> blocks_;
  bool is_continuous_ = true;
};

bool is_code(std::span<const event> all, std::uint64_t address) {
  return std::ranges::any_of(all, [&](const event& happened) {
    const auto* mapped = std::get_if<code_mapped>(&happened.what);
    return mapped && mapped->mapping->start <= address && address < mapped->mapping->end;
  });
}

// A function that GDB calls returns to the stack, from where GDB moves the thread back. If `first`
// begins such a call, returns the event that ends it. There is an event even if the thread was at
// the function already, since its stack pointer moves.
const event* end_of_call_by_gdb(std::span<const event> all, const event& first) {
  const auto* away = std::get_if<pc_moved>(&first.what);
  if (!away) return nullptr;
  for (const event& later : all.subspan(&first - all.data() + 1)) {
    const auto* moved = std::get_if<pc_moved>(&later.what);
    if (moved && moved->from == away->from) break;
    if (moved && moved->to == away->from && !is_code(all, moved->from)) return &later;
  }
  return nullptr;
}

block_builder build_blocks(const timeline& buffered, const trace_position& start,
                           const code_check& is_readable) {
  block_builder builder(start.pc, is_readable);
  const timeline unread = buffered.slice({start.sequence, buffered.range().total});
  std::size_t events_to_skip = start.events;
  for (auto position = unread.begin(); position != unread.end(); ++position) {
    const timeline::item next = *position;
    builder.advance_to(next.sequence);
    if (next.happened == nullptr) {
      builder.add(next.entry);
    } else if (!moves_pc(*next.happened)) {
      continue;
    } else if (events_to_skip > 0) {
      --events_to_skip;
    } else if (const event* back = end_of_call_by_gdb(buffered.events(), *next.happened)) {
      position = unread.find(*back);
    } else {
      builder.add(*next.happened);
    }
  }
  builder.advance_to(buffered.range().total);
  return builder;
}

}  // namespace

recording recording::from_now(const trace& source, thread_id thread, std::uint64_t buffer_size,
                              std::optional<std::uint64_t> pc) {
  recording made(source, thread, buffer_size);
  made.start_ = made.now(pc);
  if (pc) made.last_read_ = made.start_;  // GDB notes the program counter by itself.
  return made;
}

recording recording::from_thread_start(const trace& source, thread_id thread,
                                       std::uint64_t buffer_size) {
  return {source, thread, buffer_size};
}

timeline recording::buffered() const {
  return {trace_->records(thread_).last(buffer_size_ / bytes_per_record), trace_->events(thread_)};
}

trace_position recording::now(std::optional<std::uint64_t> pc) const {
  const timeline held = buffered();
  const sequence_number total = held.range().total;
  const auto count = std::ranges::count_if(held.slice({total, total}).events(), moves_pc);
  return {total, static_cast<std::size_t>(count), pc};
}

std::vector<block> recording::read_all(std::uint64_t pc) {
  const timeline held = buffered();
  const sequence_number oldest = held.range().oldest;
  const trace_position start = start_.sequence >= oldest ? start_ : trace_position{oldest};
  last_read_ = now(pc);
  return build_blocks(held, start, is_readable_).finish(pc);
}

std::vector<block> recording::read_new(std::uint64_t pc) {
  if (last_read_ == now(pc)) return {};
  return read_all(pc);
}

result<std::vector<block>> recording::read_delta(std::uint64_t pc) {
  const timeline held = buffered();
  if (!last_read_ || last_read_->sequence < held.range().oldest)
    return error{error_code::limit_exceeded, "more has happened than the buffer holds"};
  block_builder builder = build_blocks(held, *last_read_, is_readable_);
  if (!builder.is_continuous()) return error{error_code::not_found, "the trace is not continuous"};
  last_read_ = now(pc);
  std::vector<block> blocks = std::move(builder).finish(pc);
  blocks.back().begin = 0;
  return blocks;
}

}  // namespace bts::gdb
