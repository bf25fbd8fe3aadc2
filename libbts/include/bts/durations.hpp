// SPDX-License-Identifier: MIT
// Where a thread's time went: by callee, by function and by system call. For a trace that has no
// time marks, all times are 0 and there are no system calls.
//
// Only the library makes the structures here, and later versions may add fields at their ends.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include <bts/call_tree.hpp>
#include <bts/export.h>
#include <bts/resolver.hpp>
#include <bts/time.hpp>

namespace bts {

// The earliest mark of any thread, from which the views count. Nothing if the trace has no marks.
BTS_API std::optional<std::uint64_t> first_time(const trace& source);

// The longest that the thread ran from one mark to the next, around the records of `range`. No
// record's time is off by more.
BTS_API std::uint64_t longest_unmarked_ns(const trace& source, thread_id thread,
                                          sequence_range range = all_sequences);

// What one kind of system call took.
struct syscall_total {
  int number = 0;
  bool is_32_bit = false;
  std::uint64_t calls = 0;
  std::uint64_t failures = 0;
  std::uint64_t time_ns = 0;
  std::uint64_t longest_ns = 0;
};

// The time from one record of a thread to a later one, such as from a call to its return. Its
// places last as long as the resolver.
class BTS_API time_breakdown {
 public:
  // If `to` lies beyond the newest record, the time runs to thread_times::end_ns().
  time_breakdown(resolver& code, thread_id thread, sequence_number from, sequence_number to);
  time_breakdown(time_breakdown&&) noexcept;
  time_breakdown& operator=(time_breakdown&&) noexcept;
  ~time_breakdown();

  // False if the records after `from` have been overwritten. All else is then about the rest.
  [[nodiscard]] bool is_whole() const;
  // As the function of that name, for these records.
  [[nodiscard]] std::uint64_t longest_unmarked_ns() const;
  // The innermost function that the thread stayed in throughout, or else the root of the tree. It
  // has all the time, and its children are the callees.
  [[nodiscard]] const call_node& top() const;
  // Those that took the most time come first.
  [[nodiscard]] std::span<const syscall_total* const> system_calls() const;

 private:
  struct BTS_LOCAL implementation;
  std::unique_ptr<implementation> state_;
};

struct function_time {
  const module_info* module = nullptr;  // Null where no code was.
  const function_info* function =
      nullptr;  // A whole one; null for the module's code that has none.
  time_spent own;
  time_spent with_callees;  // Time in a recursion counts once.
};

enum class time_scope : std::uint8_t {
  own,           // `with_callees` stays 0.
  with_callees,  // This rebuilds the stacks, which takes several times as long.
};

// Adds up all the records of `threads`, and visits the functions in the order in which they first
// ran. Modules and functions last as long as `code`.
BTS_API void for_each_function_time(resolver& code, std::span<const thread_id> threads,
                                    time_scope detail,
                                    const std::function<void(const function_time&)>& visit);

struct located_syscall {
  timed_syscall call;
  // The innermost place of the program's own that led to it or, if the history shows none, the
  // nearest that it does show. Null if there is none at all.
  const place* caller = nullptr;
  std::size_t inline_depth = 0;   // Which of resolver::source_frames(*caller) is meant.
  std::optional<int> descriptor;  // As descriptor_of() gives it.
};

// Oldest first, those that thread_times::system_calls() gives for `range`.
BTS_API void for_each_system_call(resolver& code, thread_id thread, sequence_range range,
                                  const std::function<void(const located_syscall&)>& visit);

struct caller_total {
  const place* caller = nullptr;  // As in located_syscall, for the first of the calls.
  std::size_t inline_depth = 0;
  const syscall_total& total;
};

// Adds up the system calls of `threads` by their kind and their caller, wherever and in whichever
// process its file was mapped. Those that took the most time come first.
BTS_API void for_each_caller_total(resolver& code, std::span<const thread_id> threads,
                                   const std::function<void(const caller_total&)>& visit);

// The file descriptor that a call works on, for the common calls that take one first.
BTS_API std::optional<int> descriptor_of(const timed_syscall& call);
// Whether a signal or a stop ended the call before it was done.
BTS_API bool was_cut_short(const timed_syscall& call);
// The errno with which the call failed; 0 if it did not, or was only cut short.
BTS_API int error_of(const timed_syscall& call);

}  // namespace bts
