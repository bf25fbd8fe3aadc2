// SPDX-License-Identifier: MIT
#include "views/call_tree.hpp"

#include "views/wording.hpp"

namespace bts::tool {
namespace {

// Below this depth, a function that is on the path already is counted there.
constexpr std::size_t deepest_recursion = 64;

const void* identity_of(const place& entry) {
  if (entry.function) return entry.function->whole;
  return &entry;
}

}  // namespace

call_tree::node_id call_tree::child_of(node_id parent, const call_frame& frame,
                                       frame_origin origin) {
  const void* identity = identity_of(*frame.entry);
  const auto [known, is_new] =
      children_.try_emplace({parent, identity, origin, frame.signal}, nodes_.size());
  if (!is_new) return known->second;

  const std::size_t depth = nodes_[parent].depth + 1;
  for (node_id above = parent; depth > deepest_recursion && above != root;
       above = nodes_[above].parent) {
    if (identity_of(*nodes_[above].entry) != identity) continue;
    nodes_[above].has_folded_recursion = true;
    return known->second = above;
  }
  nodes_[parent].children.push_back(known->second);
  nodes_.push_back({frame.entry, origin, frame.signal, frame.since, parent, depth});
  return known->second;
}

void call_tree::on_enter(call_stack stack, sequence_number, bool resumed) {
  const call_frame& frame = stack.back();
  const open_frame outer = open_.back();
  const bool takes_over = outer.is_left_out && frame.origin == frame_origin::tail_call;
  const frame_origin origin = takes_over ? outer.origin : frame.origin;
  const bool is_wanted = origin == frame_origin::inferred || origin == frame_origin::signal ||
                         (outer.speaks_for_program && (takes_over || !outer.is_left_out));
  const bool is_own = !is_runtime(*frame.entry);
  if (!keeps_runtime_ && (frame.is_stub || !(is_own || is_wanted)))
    return open_.push_back({outer.node, origin, true, is_wanted});

  const node_id id = child_of(outer.node, frame, origin);
  open_.push_back({id, origin, false, is_own});
  nodes_[id].was_resumed |= resumed;
  nodes_[id].calls += !resumed;
}

void call_tree::on_leave(call_stack, sequence_number, frame_end why) {
  if (why == frame_end::unwound && !open_.back().is_left_out) ++nodes_[open_.back().node].unwound;
  open_.pop_back();
}

void call_tree::on_branch(call_stack, const resolved_branch&) {
  ++nodes_[open_.back().node].branches;
}

void call_tree::finish() {
  for (auto id = static_cast<node_id>(nodes_.size() - 1); id != root; --id)
    nodes_[nodes_[id].parent].branches += nodes_[id].branches;
}

}  // namespace bts::tool
