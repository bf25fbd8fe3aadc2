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
  nodes_.push_back({frame.entry, origin, frame.signal, parent, depth});
  nodes_.back().is_internal =
      is_runtime(*frame.entry) && frame.call_site && origin != frame_origin::signal;
  return known->second;
}

void call_tree::on_enter(call_stack stack, sequence_number, bool resumed) {
  const call_frame& frame = stack.back();
  const open_frame outer = open_.back();
  const bool leaves_stub = outer.is_skipped_stub && frame.origin == frame_origin::tail_call;
  const frame_origin origin = leaves_stub ? outer.origin : frame.origin;
  if (!keeps_stubs_ && is_stub(*frame.entry)) return open_.push_back({outer.node, true, origin});

  const node_id id = child_of(outer.node, frame, origin);
  open_.push_back({id});
  ++(resumed ? nodes_[id].resumed : nodes_[id].calls);
  const bool is_binding = outer.is_skipped_stub && !leaves_stub;
  if (outer.node != root && !is_binding && !is_runtime(*nodes_[outer.node].entry))
    nodes_[id].is_internal = false;
}

void call_tree::on_leave(call_stack, sequence_number, frame_end why) {
  if (why == frame_end::unwound && !open_.back().is_skipped_stub)
    ++nodes_[open_.back().node].unwound;
  open_.pop_back();
}

void call_tree::on_branch(call_stack, const resolved_branch&) {
  ++nodes_[open_.back().node].branches;
}

void call_tree::finish() {
  for (auto id = static_cast<node_id>(nodes_.size() - 1); id != root; --id) {
    node& parent = nodes_[nodes_[id].parent];
    parent.branches += nodes_[id].branches;
    parent.is_internal &= nodes_[id].is_internal;
  }
}

}  // namespace bts::tool
