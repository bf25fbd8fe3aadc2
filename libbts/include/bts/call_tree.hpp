// SPDX-License-Identifier: MIT
// A thread's calls, added up by the path that led to them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include <bts/call_stack.hpp>
#include <bts/export.h>
#include <bts/time.hpp>

namespace bts {

// Only the library makes these, and may add fields. They last as long as their tree.
struct call_node {
  std::size_t size = sizeof(call_node);
  const place* entry = nullptr;  // As call_frame::entry; null for the root.
  frame_origin origin = frame_origin::call;
  int signal = 0;
  sequence_number first_call = 0;
  const call_node* parent = nullptr;
  std::size_t depth = 0;
  std::vector<const call_node*> children;  // In the order of their first call.
  std::uint64_t calls = 0;
  std::uint64_t unwound = 0;   // Calls that ended by longjmp or an exception.
  std::uint64_t branches = 0;  // With those of its children.
  bool was_resumed = false;    // After a switch of stacks.
  // Below level 64, a function that is on the path already is counted there.
  bool has_folded_recursion = false;
  // The rest is 0 if the thread has no time marks.
  time_spent time;               // With that of its children.
  std::uint64_t longest_ns = 0;  // Of one call.
  std::uint64_t doubt_ns = 0;    // The most that `time` can be off, by interpolation.
};

enum class call_detail : std::uint8_t {
  // Stubs and the calls that the runtime makes to itself are left out, and what they lead to is
  // counted under their caller.
  program,
  everything,
};

class BTS_API call_tree {
 public:
  // Walks all the records of the thread. The places last as long as `code`.
  call_tree(resolver& code, thread_id thread, call_detail detail = call_detail::program);
  // Walks the records of `range`. The time runs from the record before them to the last or, if
  // `range` reaches beyond the newest, to the thread's end.
  call_tree(resolver& code, thread_id thread, sequence_range range,
            call_detail detail = call_detail::program);
  call_tree(call_tree&&) noexcept;
  call_tree& operator=(call_tree&&) noexcept;
  ~call_tree();

  // Stands for the thread. Its children are the outermost frames.
  [[nodiscard]] const call_node& root() const;

 private:
  class BTS_LOCAL implementation;
  std::unique_ptr<implementation> state_;
};

}  // namespace bts
