// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <map>
#include <tuple>
#include <vector>

#include <bts/call_stack.hpp>

namespace bts::tool {

// Adds up a thread's calls by the path that led to them.
class call_tree final : public call_observer {
 public:
  using node_id = std::uint32_t;
  static constexpr node_id root = 0;

  struct node {
    const place* entry = nullptr;
    frame_origin origin = frame_origin::call;
    int signal = 0;
    sequence_number first_call = 0;
    node_id parent = root;
    std::size_t depth = 0;
    std::vector<node_id> children;  // In the order of their first call.
    std::uint64_t calls = 0;
    std::uint64_t unwound = 0;
    std::uint64_t branches = 0;  // After finish(), with those of its children.
    bool was_resumed = false;
    bool has_folded_recursion = false;
  };

  // Unless `keeps_runtime`, stubs and the calls that the runtime makes to itself are left out, and
  // what they lead to is counted under their caller.
  explicit call_tree(bool keeps_runtime) : keeps_runtime_(keeps_runtime) {}

  void on_enter(call_stack stack, sequence_number now, bool resumed) override;
  void on_leave(call_stack stack, sequence_number now, frame_end why) override;
  void on_branch(call_stack stack, const resolved_branch& taken) override;
  void finish();

  [[nodiscard]] const node& operator[](node_id id) const { return nodes_[id]; }

 private:
  struct open_frame {
    node_id node = root;
    frame_origin origin = frame_origin::call;  // One that is left out hands it to its tail call.
    bool is_left_out = false;
    bool speaks_for_program = false;  // It is the program's own code, or a stub that that called.
  };

  node_id child_of(node_id parent, const call_frame& frame, frame_origin origin);

  bool keeps_runtime_;
  std::vector<node> nodes_{1};
  std::map<std::tuple<node_id, const void*, frame_origin, int>, node_id> children_;
  std::vector<open_frame> open_{1};
};

}  // namespace bts::tool
