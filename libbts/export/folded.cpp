// SPDX-License-Identifier: MIT
// Folded stacks, for flame graphs: each distinct stack, and the branches that were taken in it.
//
// Every line spells out a whole stack, so a recursion takes room by the square of its depth. Where
// the output would be too large, recursions are folded, and then the deepest frames are cut off.
#include <algorithm>
#include <map>
#include <unordered_map>

#include <bts/call_stack.hpp>
#include <bts/escape.hpp>

#include "export/export_job.hpp"

namespace bts::exporting {
namespace {

constexpr std::string_view cut_label = "[deeper calls]";

// A node stands for a stack, and comes after its parent. Labels are compared by their address.
class stack_tree {
 public:
  static constexpr std::size_t root = 0;

  std::size_t child(std::size_t parent, const std::string& label) {
    const auto [known, is_new] = children_.try_emplace({parent, &label}, nodes_.size());
    if (is_new)
      nodes_.push_back(
          {parent, &label, nodes_[parent].depth + 1, nodes_[parent].text_size + label.size() + 1});
    return known->second;
  }
  [[nodiscard]] std::size_t parent(std::size_t index) const { return nodes_[index].parent; }
  void add_branch(std::size_t index) { ++nodes_[index].branches; }

  // A call of a function that is already on the stack goes back to that frame: a;b;a;c is a;c.
  [[nodiscard]] stack_tree without_recursion() const {
    return mapped([](stack_tree& tree, std::size_t parent, const node& original) {
      for (std::size_t outer = parent; outer != root; outer = tree.parent(outer))
        if (tree.nodes_[outer].label == original.label) return outer;
      return tree.child(parent, *original.label);
    });
  }

  // Frames deeper than `depth` become one, with the label `rest`.
  [[nodiscard]] stack_tree cut_at(std::size_t depth, const std::string& rest) const {
    return mapped([&](stack_tree& tree, std::size_t parent, const node& original) {
      if (original.depth > depth + 1) return parent;
      return tree.child(parent, original.depth <= depth ? *original.label : rest);
    });
  }

  [[nodiscard]] std::uint64_t output_size() const {
    std::uint64_t size = 0;
    for (const node& each : nodes_) size += each.line_size();
    return size;
  }

  // The greatest depth, from 1 on, at which a cut leaves at most `max_bytes` of output.
  [[nodiscard]] std::size_t depth_that_fits(std::uint64_t max_bytes) const {
    constexpr std::size_t most_for_a_count = 21;
    std::map<std::size_t, std::pair<std::uint64_t, std::uint64_t>> sizes_by_depth;
    for (const node& each : nodes_) {
      auto& [own_lines, cut_lines] = sizes_by_depth[each.depth];
      own_lines += each.line_size();
      cut_lines += each.text_size + cut_label.size() + most_for_a_count;
    }
    std::size_t best = 1;
    std::uint64_t size = 0;
    for (const auto& [depth, sizes] : sizes_by_depth) {
      size += sizes.first;
      if (size + sizes.second <= max_bytes) best = std::max(best, depth);
    }
    return best;
  }

  void write(export_job& job) const {
    std::string text;
    for (const node& each : nodes_) {
      if (each.branches == 0 || job.failed()) continue;
      text.assign(each.text_size, ';');
      for (const node* frame = &each; frame->label; frame = &nodes_[frame->parent])
        std::ranges::copy(*frame->label, &text[nodes_[frame->parent].text_size]);
      text.pop_back();
      job.print("{} {}\n", text, each.branches);
    }
  }

 private:
  struct node {
    std::size_t parent = root;
    const std::string* label = nullptr;
    std::size_t depth = 0;
    std::uint64_t text_size = 0;  // Of the stack's labels, with a separator after each.
    std::uint64_t branches = 0;

    [[nodiscard]] std::uint64_t line_size() const {
      return branches == 0 ? 0 : text_size + fmt::formatted_size("{}\n", branches);
    }
  };

  // `place_node` gives the node of the new tree that takes an original's branches.
  template <typename PlaceNode>
  [[nodiscard]] stack_tree mapped(PlaceNode place_node) const {
    stack_tree tree;
    std::vector<std::size_t> placed(nodes_.size(), root);
    for (std::size_t index = 1; index < nodes_.size(); ++index) {
      placed[index] = place_node(tree, placed[nodes_[index].parent], nodes_[index]);
      tree.nodes_[placed[index]].branches += nodes_[index].branches;
    }
    return tree;
  }

  std::vector<node> nodes_ = std::vector<node>(1);
  std::map<std::pair<std::size_t, const std::string*>, std::size_t> children_;
};

class stack_counter final : public call_observer {
 public:
  explicit stack_counter(export_job& job) : job_(&job) {}

  void on_enter(call_stack stack, sequence_number /*now*/, bool /*resumed*/) override {
    current_ = tree.child(current_, label_of(stack.back().entry));
  }
  void on_leave(call_stack /*stack*/, sequence_number /*now*/, frame_end /*why*/) override {
    current_ = tree.parent(current_);
  }
  void on_branch(call_stack /*stack*/, const resolved_branch& /*taken*/) override {
    tree.add_branch(current_);
  }

  stack_tree tree;

 private:
  const std::string& label_of(const place* entry) {
    const std::string& raw = job_->label_of(*entry);
    const auto [label, is_new] = escaped_.try_emplace(&raw);
    if (is_new) {
      label->second = printable(raw);
      std::ranges::replace(label->second, ';', ':');
    }
    return label->second;
  }

  export_job* job_;
  std::size_t current_ = stack_tree::root;
  std::unordered_map<const std::string*, std::string> escaped_;
};

}  // namespace

void write_folded(export_job& job) {
  job.count();  // For its warning.
  stack_counter counter(job);
  for (const thread_info& thread : job.options.threads) job.walk(thread.id, counter);

  stack_tree& tree = counter.tree;
  const std::uint64_t whole_size = tree.output_size();
  const std::string rest(cut_label);
  if (whole_size > job.max_bytes) {
    tree = tree.without_recursion();
    std::string loss = "recursions are folded";
    if (tree.output_size() > job.max_bytes) {
      const std::size_t depth = tree.depth_that_fits(job.max_bytes);
      tree = tree.cut_at(depth, rest);
      loss += fmt::format(", and stacks are cut at {} frames", depth);
    }
    job.warn_of_size(whole_size, loss);
  }
  tree.write(job);
}

}  // namespace bts::exporting
