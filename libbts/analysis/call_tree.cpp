// SPDX-License-Identifier: MIT
#include <algorithm>
#include <deque>
#include <map>
#include <ranges>
#include <tuple>

#include <bts/call_tree.hpp>

#include "analysis/flat_map.hpp"
#include "analysis/time_meter.hpp"

namespace bts {
namespace {

constexpr std::size_t deepest_recursion = 64;

// The function or, where that is not known, the address. Code that is rewritten, as a trampoline on
// the stack is, has a new place for each version, which must not make a new node each time.
std::pair<std::uint64_t, std::uint64_t> callee_of(const place& entry) {
  if (entry.function) return {word_of(entry.function->whole), 0};
  return {word_of(entry.module), entry.address};
}

}  // namespace

class call_tree::implementation final : public call_observer {
 public:
  implementation(call_detail detail, time_meter meter)
      : detail_(detail), meter_(std::move(meter)) {}

  [[nodiscard]] const call_node& root() const { return nodes_.front(); }

  void on_enter(call_stack stack, sequence_number now, bool resumed) override {
    const call_frame& frame = stack.back();
    const open_frame outer = open_.back();
    const bool takes_over = outer.is_left_out && frame.origin == frame_origin::tail_call;
    const frame_origin origin = takes_over ? outer.origin : frame.origin;
    const bool is_wanted = origin == frame_origin::inferred || origin == frame_origin::signal ||
                           (outer.speaks_for_program && (takes_over || !outer.is_left_out));
    const bool is_own = !frame.entry->is_runtime();
    if (detail_ == call_detail::program && (frame.is_stub || !(is_own || is_wanted)))
      return open_.push_back({outer.node, origin, true, is_wanted});

    tree_node& node = child_of(*outer.node, frame, origin);
    // An inferred frame was running before the record that shows it.
    if (frame.origin != frame_origin::inferred) pass_time(now, node);
    open_.push_back({&node, origin, false, is_own, meter_.reading_ns()});
    node.was_resumed |= resumed;
    node.calls += !resumed;
  }

  void on_leave(call_stack /*stack*/, sequence_number now, frame_end why) override {
    if (const open_frame& frame = open_.back(); !frame.is_left_out) {
      tree_node& node = *frame.node;
      if (why == frame_end::unwound) ++node.unwound;
      pass_time(now, node);
      node.longest_ns = std::max(node.longest_ns, meter_.reading_ns() - frame.entered_ns);
    }
    open_.pop_back();
  }

  void on_branch(call_stack /*stack*/, const resolved_branch& /*taken*/) override {
    ++open_.back().node->branches;
  }

  // A child is always made after its parent, so one pass from the end is enough.
  void add_up() {
    nodes_.front().time += meter_.advance(all_sequences.total);
    for (const tree_node& node : nodes_ | std::views::reverse) {
      if (!node.above) continue;
      node.above->branches += node.branches;
      node.above->time += node.time;
    }
  }

 private:
  struct tree_node : call_node {
    tree_node* above = nullptr;  // `parent`, for writing.
    std::map<std::tuple<std::pair<std::uint64_t, std::uint64_t>, frame_origin, int>, tree_node*>
        callees;
  };

  struct open_frame {
    tree_node* node = nullptr;
    frame_origin origin = frame_origin::call;  // One that is left out hands it to its tail call.
    bool is_left_out = false;
    bool speaks_for_program = false;  // It is the program's own code, or a stub that that called.
    std::uint64_t entered_ns = 0;
  };

  // Up to record `now`, at which a call of `bounded` begins or ends.
  void pass_time(sequence_number now, tree_node& bounded) {
    if (!meter_.has_times()) return;
    open_.back().node->time += meter_.advance(now);
    bounded.doubt_ns += meter_.doubt_ns(now);
  }

  tree_node& child_of(tree_node& parent, const call_frame& frame, frame_origin origin) {
    const auto callee = callee_of(*frame.entry);
    tree_node*& child = parent.callees[{callee, origin, frame.signal}];
    if (child) return *child;

    for (tree_node* above = &parent; parent.depth >= deepest_recursion && above->entry;
         above = above->above) {
      if (callee_of(*above->entry) != callee) continue;
      above->has_folded_recursion = true;
      return *(child = above);
    }
    child = &nodes_.emplace_back(tree_node{{.entry = frame.entry,
                                            .origin = origin,
                                            .signal = frame.signal,
                                            .first_call = frame.since,
                                            .parent = &parent,
                                            .depth = parent.depth + 1},
                                           &parent});
    parent.children.push_back(child);
    return *child;
  }

  call_detail detail_;
  time_meter meter_;
  std::deque<tree_node> nodes_{1};
  std::vector<open_frame> open_{{.node = &nodes_.front()}};
};

call_tree::call_tree(resolver& code, thread_id thread, call_detail detail)
    : call_tree(code, thread, all_sequences, detail) {}

call_tree::call_tree(resolver& code, thread_id thread, sequence_range range, call_detail detail)
    : state_(std::make_unique<implementation>(detail, time_meter(code.source(), thread, range))) {
  walk_calls(code, thread, range, *state_);
  state_->add_up();
}

call_tree::call_tree(call_tree&&) noexcept = default;
call_tree& call_tree::operator=(call_tree&&) noexcept = default;
call_tree::~call_tree() = default;

const call_node& call_tree::root() const {
  return state_->root();
}

}  // namespace bts
