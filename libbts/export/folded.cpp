// SPDX-License-Identifier: MIT
// Folded stacks, for flame graphs: each distinct stack, and the branches that were taken in it.
#include <algorithm>
#include <map>
#include <unordered_map>

#include <bts/call_stack.hpp>
#include <bts/escape.hpp>

#include "export/export_job.hpp"

namespace bts::exporting {
namespace {

class stack_tree final : public call_observer {
 public:
  void on_enter(call_stack stack, sequence_number /*now*/, bool /*resumed*/) override {
    const auto [child, is_new] =
        children_.try_emplace({current_, label_of(stack.back().entry)}, nodes_.size());
    if (is_new) nodes_.push_back({current_, 0});
    current_ = child->second;
  }
  void on_leave(call_stack /*stack*/, sequence_number /*now*/, frame_end /*why*/) override {
    current_ = nodes_[current_].parent;
  }
  void on_branch(call_stack /*stack*/, const resolved_branch& /*taken*/) override {
    ++nodes_[current_].branches;
  }

  // Depth first, without recursion: the program's stack may have been deeper than ours can be.
  void write(export_job& job) const {
    struct level {
      std::size_t node;
      child_map::const_iterator next_child;
      std::size_t text_size;
    };
    std::string text;
    std::vector<level> path{{root, children_.begin(), 0}};
    while (!path.empty() && !job.failed()) {
      level& top = path.back();
      if (top.next_child == children_.end() || top.next_child->first.first != top.node) {
        path.pop_back();
        continue;
      }
      const auto& [key, node] = *top.next_child++;
      text.resize(top.text_size);
      text += labels_[key.second];
      if (nodes_[node].branches > 0) job.print("{} {}\n", text, nodes_[node].branches);
      text += ';';
      path.push_back({node, children_.lower_bound({node, 0}), text.size()});
    }
  }

 private:
  struct tree_node {
    std::size_t parent;
    std::uint64_t branches;
  };
  // From a parent and a label to the child.
  using child_map = std::map<std::pair<std::size_t, std::size_t>, std::size_t>;
  static constexpr std::size_t root = 0;

  std::size_t label_of(const place* entry) {
    const auto [known, is_new] = label_by_place_.try_emplace(entry);
    if (!is_new) return known->second;
    std::string text = printable(function_label(*entry));
    std::ranges::replace(text, ';', ':');
    const auto [label, is_new_text] = label_by_text_.try_emplace(text, labels_.size());
    if (is_new_text) labels_.push_back(text);
    return known->second = label->second;
  }

  std::vector<tree_node> nodes_{{root, 0}};
  child_map children_;
  std::size_t current_ = root;
  std::vector<std::string> labels_;
  std::unordered_map<std::string, std::size_t> label_by_text_;
  std::unordered_map<const place*, std::size_t> label_by_place_;
};

}  // namespace

void write_folded(export_job& job) {
  job.count();  // For its warning.
  stack_tree stacks;
  for (const thread_info& thread : job.options.threads) walk_calls(job.code, thread.id, stacks);
  stacks.write(job);
}

}  // namespace bts::exporting
