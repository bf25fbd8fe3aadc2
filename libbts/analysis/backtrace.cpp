// SPDX-License-Identifier: MIT
// Joins two accounts of a stack, from the innermost frame outwards. The history knows tail calls,
// and can't be overwritten; unwinding reaches beyond the oldest record, and is not misled by a
// switch of stacks. They agree on a frame if it has the same return address in both.
#include <algorithm>
#include <ranges>
#include <unordered_map>

#include <bts/backtrace.hpp>
#include <bts/timeline.hpp>

#include "analysis/findings.hpp"
#include "analysis/machinery.hpp"
#include "analysis/resolver_state.hpp"
#include "analysis/thread_stack.hpp"
#include "analysis/unwinder.hpp"

namespace bts {

struct joined_stack {
  std::vector<backtrace_frame> frames;
  bool is_complete = false;
};

namespace {

// Older records would only add tail calls far out, and a whole run may have billions.
constexpr std::uint64_t backtrace_records = 1 << 20;
// How many frames one account may have, in a row, that the other lacks.
constexpr std::size_t max_unmatched_frames = 64;

// Where the thread went on after an item of its timeline; nothing if the item does not say.
std::optional<std::uint64_t> pc_after(const timeline::item& item) {
  if (!item.happened) return item.entry.is_branch() ? std::optional(item.entry.to()) : std::nullopt;
  return std::visit(
      [](const auto& what) -> std::optional<std::uint64_t> {
        if constexpr (requires { what.handler; })
          return what.handler != 0 ? what.handler : what.pc;
        else if constexpr (requires { what.to; })
          return what.to;
        else if constexpr (requires { what.pc; })
          return what.pc != 0 ? std::optional(what.pc) : std::nullopt;
        else
          return std::nullopt;
      },
      item.happened->what);
}

// Whether its last program has ended with no record and no address, as one does that was left out.
// Where that program started then says nothing of where it ended.
bool ran_unrecorded(const trace& source, thread_id thread) {
  const std::span events = source.events(thread);
  const auto* ended = events.empty() ? nullptr : std::get_if<thread_ended>(&events.back().what);
  if (ended == nullptr || ended->pc != 0) return false;
  return std::ranges::any_of(events, [&](const event& each) {
    return each.sequence == events.back().sequence &&
           (std::holds_alternative<thread_started>(each.what) ||
            std::holds_alternative<program_executed>(each.what));
  });
}

class stack_joiner {
 public:
  stack_joiner(resolver& code, thread_id thread, sequence_number now, call_stack history)
      : code_(code), thread_(thread), now_(now), history_(history), left_(history.size()) {}

  // `pc` is where the innermost frame is.
  void take_history(const place& pc) {
    pc_ = &pc;
    while (left_ > 0) add_from_history();
  }

  void join(const unwound_stack& unwound) {
    rest_ = unwound.frames;
    frames.reserve(rest_.size() + left_);
    pc_ = rest_.front().at;
    if (left_ > 0) add_from_both();
    while (left_ > 0 && !rest_.empty() && align()) add_from_both();

    // From here on they don't agree. What was unwound holds unless it leads nowhere, and starts
    // at an address that no call has pushed: the stack is smashed.
    if (!unwound.is_complete && !rest_.empty() && left_ > 0 && !follows_call(rest_.front()))
      rest_ = {};
    const bool skips_history = !rest_.empty() && rest_.front().is_guessed;
    if (rest_.empty() ? !unwound.is_complete : skips_history && left_ <= max_unmatched_frames)
      while (left_ > 0) add_from_history();
    while (!rest_.empty()) add_unwound();
  }

  std::vector<backtrace_frame> frames;
  // If both accounts have the history's outermost frame: how many frames there are up to it.
  std::optional<std::size_t> end_of_history;

 private:
  // Of the history's first `count` frames, those below the last chain of tail calls. A chain has
  // one return address, so it is one frame to an unwinder.
  [[nodiscard]] std::size_t below_chain(std::size_t count) const {
    while (count > 1 && history_[count - 1].origin == frame_origin::tail_call) --count;
    return count - 1;
  }

  // Whether the last of the history's first `count` frames waits where `frame` does.
  bool agree(std::size_t count, const unwound_frame& frame) {
    const call_frame& callee = history_[count];
    if (!callee.call_site) return false;
    const std::uint64_t distance = frame.address - callee.call_site->address;
    if (callee.origin == frame_origin::signal) return distance == 0;
    constexpr std::uint64_t longest_call = 15;
    const std::uint8_t length = code_.internals().shape(thread_, now_, *callee.call_site).length;
    return length != 0 ? distance == length : distance > 0 && distance <= longest_call;
  }

  // Passes frames until the next of both accounts agree. False if none do.
  bool align() {
    std::size_t count = left_;
    for (std::size_t ahead = 0; ahead < max_unmatched_frames; ++ahead) {
      if (count > 0 && agree(count, rest_.front())) {
        // Call frame information misses no frame, so there the history's have been left unseen.
        if (!rest_.front().is_guessed) left_ = count;
        while (left_ > count) add_from_history();
        return true;
      }
      if (ahead < rest_.size() && agree(left_, rest_[ahead])) {
        for (; ahead > 0; --ahead) add_unwound();
        return true;
      }
      if (count > 0) count = below_chain(count);
    }
    return false;
  }

  bool follows_call(const unwound_frame& frame) {
    constexpr std::uint64_t shortest_call = 2, longest_call = 8;
    if (frame.at->address == frame.address) return true;  // A signal struck it.
    for (std::uint64_t length = shortest_call; length <= longest_call; ++length) {
      const place& start = code_.locate(thread_, now_, frame.address - length);
      const branch_shape shape = code_.internals().shape(thread_, now_, start);
      if (shape.length == length &&
          (shape.kind == branch_kind::call || shape.kind == branch_kind::indirect_call))
        return true;
    }
    return false;
  }

  const place* position_of(std::size_t index) {
    if (index + 1 == history_.size()) return pc_;
    if (const place* site = history_[index + 1].call_site) return site;
    // Only a later return has shown this caller, and it was first seen where that went.
    return &code_.locate(thread_, now_, history_[index].entry->address - 1);
  }

  void add_from_history() {
    for (const std::size_t below = below_chain(left_); left_ > below;) {
      const call_frame& frame = history_[--left_];
      frames.push_back(frame_from_history(frame, position_of(left_)));
    }
  }

  void add_unwound() {
    const unwound_frame& frame = rest_.front();
    const auto site = call_sites_.find(frame.at);
    frames.push_back({.at = site == call_sites_.end() ? frame.at : site->second,
                      .address = frame.address,
                      .is_unwound = true,
                      .is_stub = frame.at->is_stub()});
    pass_unwound();
  }

  void add_from_both() {
    const std::size_t innermost = frames.size();
    add_from_history();
    frames[innermost].address = rest_.front().address;
    frames[innermost].is_unwound = true;
    if (innermost > 0) call_sites_.try_emplace(rest_.front().at, frames[innermost].at);
    if (left_ == 0) end_of_history = frames.size();
    pass_unwound();
  }

  // The last of `frames` is what the next unwound frame's caller entered.
  void pass_unwound() {
    backtrace_frame& entered = frames.back();
    const bool is_handler = rest_.front().is_handler;
    rest_ = rest_.subspan(1);
    if (rest_.empty()) return;
    if (entered.origin == frame_origin::inferred) entered.origin = frame_origin::call;
    if (is_handler && entered.origin != frame_origin::signal) {
      entered.origin = frame_origin::signal;
      entered.signal = last_signal_at(rest_.front().address);
    }
  }

  [[nodiscard]] int last_signal_at(std::uint64_t pc) const {
    for (const event& happened : code_.source().events(thread_) | std::views::reverse) {
      const auto* signal = std::get_if<signal_delivered>(&happened.what);
      if (signal && signal->pc == pc && signal->handler != 0) return signal->number;
    }
    return 0;
  }

  resolver& code_;
  thread_id thread_;
  sequence_number now_;
  const place* pc_ = nullptr;
  // For an unwound frame's place, the history's. So a recursion looks alike beyond the history.
  std::unordered_map<const place*, const place*> call_sites_;
  call_stack history_;
  std::size_t left_;                     // The history's frames that have not been passed,
  std::span<const unwound_frame> rest_;  // and the unwound ones.
};

// Notes the stack at one moment, and the stack at the end if it has the same outermost frame.
class moment_observer final : public call_observer {
 public:
  explicit moment_observer(sequence_number moment) : moment_(moment) {}

  void on_branch(call_stack stack, const resolved_branch& taken) override {
    if (pc || taken.sequence < moment_) return;
    then.assign(stack.begin(), stack.end());
    pc = taken.from;
  }
  void on_leave(call_stack stack, sequence_number /*now*/, frame_end why) override {
    if (!pc || has_left_) return;
    if (why == frame_end::still_open) at_end.assign(stack.begin(), stack.end());
    has_left_ = why == frame_end::still_open || stack.size() == 1;
  }

  const place* pc = nullptr;  // Null if no branch came after the moment.
  std::vector<call_frame> then;
  std::vector<call_frame> at_end;

 private:
  sequence_number moment_;
  bool has_left_ = false;
};

// Null unless the thread has taken no branch since.
std::shared_ptr<const saved_stack> current_stack(const trace& source, thread_id thread) {
  auto stack = last_stack(source, thread);
  const history records = source.records(thread);
  if (!stack || stack->sequence < records.range().oldest) return nullptr;
  const history since = records.slice({stack->sequence, UINT64_MAX});
  return std::ranges::none_of(since, &record::is_branch) ? stack : nullptr;
}

// The stack just before the branch at `moment`, by the records before that alone.
joined_stack stack_by_past(resolver& code, thread_id thread, sequence_number moment,
                           const place& pc) {
  const stack_snapshot past = stack_after(code, thread, {0, moment});
  stack_joiner joiner(code, thread, moment, past.frames);
  joiner.take_history(pc);
  const bool is_complete = std::ranges::any_of(joiner.frames, [](const backtrace_frame& frame) {
    return starts_main(*frame.at) || name_at(*frame.at) == "start_thread";
  });
  return {std::move(joiner.frames), is_complete};
}

// The same by the records from `first` on: later returns and the last stack show the callers.
joined_stack stack_by_future(resolver& code, thread_id thread, sequence_number moment,
                             sequence_number first) {
  const sequence_number total = code.source().records(thread).range().total;
  moment_observer seen(moment);
  walk_calls(code, thread, {first, total}, seen);
  if (!seen.pc) return {};
  stack_joiner inner(code, thread, moment, seen.then);
  inner.take_history(*seen.pc);
  joined_stack found{std::move(inner.frames)};
  const auto stack = current_stack(code.source(), thread);
  if (!stack || seen.at_end.empty()) return found;

  const unwound_stack unwound = unwind(code, thread, *stack);
  stack_joiner last(code, thread, total, seen.at_end);
  last.join(unwound);
  if (const auto end = last.end_of_history) {
    found.frames.back().origin = last.frames[*end - 1].origin;
    found.frames.back().signal = last.frames[*end - 1].signal;
    std::ranges::copy(std::span(last.frames).subspan(*end), std::back_inserter(found.frames));
    found.is_complete = unwound.is_complete;
  }
  return found;
}

}  // namespace

struct backtrace::implementation {
  joined_stack stack;
};

backtrace backtrace::of(resolver& code, thread_id thread) {
  const auto stack = last_stack(code.source(), thread);
  const sequence_range range = code.source()
                                   .records(thread)
                                   .slice({0, stack ? stack->sequence : UINT64_MAX})
                                   .last(backtrace_records)
                                   .range();
  // A thread that slept at a snapshot may have woken and filled its ring before it was saved.
  const bool has_history = !stack || stack->sequence == range.total;
  const stack_snapshot history = has_history ? stack_after(code, thread, range) : stack_snapshot();
  stack_joiner joiner(code, thread, stack ? stack->sequence : range.total, history.frames);
  bool is_complete = false;
  if (stack) {
    const unwound_stack unwound = unwind(code, thread, *stack);
    joiner.join(unwound);
    is_complete = unwound.is_complete;
  } else if (!ran_unrecorded(code.source(), thread)) {
    const timeline line(code.source(), thread);
    for (auto item = line.end(); item != line.begin();) {
      const std::optional<std::uint64_t> pc = pc_after(*--item);
      if (!pc) continue;
      joiner.take_history(code.locate(thread, range.total, *pc));
      break;
    }
  }
  return backtrace(
      std::make_unique<implementation>(joined_stack{std::move(joiner.frames), is_complete}));
}

// A long trace is first read only towards the nearer of its ends, which nearly always suffices.
backtrace backtrace::at(resolver& code, thread_id thread, sequence_number sequence) {
  const history records = code.source().records(thread);
  const auto [oldest, total] = records.range();
  if (sequence < oldest) return backtrace(std::make_unique<implementation>());
  while (sequence < total && !records[total - 1 - sequence].is_branch()) ++sequence;
  if (sequence >= total) return of(code, thread);

  // The future is walked twice.
  const bool is_end_nearer = 2 * (total - sequence + backtrace_records) < sequence - oldest;
  joined_stack found;
  if (is_end_nearer) found = stack_by_future(code, thread, sequence, sequence - backtrace_records);
  if (!found.is_complete && oldest == 0 && total > backtrace_records)
    found = stack_by_past(code, thread, sequence,
                          code.locate(thread, sequence, records[total - 1 - sequence].from()));
  if (!found.is_complete) found = stack_by_future(code, thread, sequence, oldest);
  return backtrace(std::make_unique<implementation>(std::move(found)));
}

backtrace::backtrace(std::unique_ptr<implementation> state) : state_(std::move(state)) {}
backtrace::backtrace(backtrace&&) noexcept = default;
backtrace& backtrace::operator=(backtrace&&) noexcept = default;
backtrace::~backtrace() = default;

std::size_t backtrace::size() const {
  return state_->stack.frames.size();
}

const backtrace_frame& backtrace::operator[](std::size_t index) const {
  return state_->stack.frames[index];
}

bool backtrace::is_complete() const {
  return state_->stack.is_complete;
}

}  // namespace bts
