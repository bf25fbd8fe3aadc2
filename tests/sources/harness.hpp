// SPDX-License-Identifier: MIT
// Running programs under a source, for the tests in this folder.
#pragma once

#include <functional>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include <bts/session.hpp>

#include "support/unique_fd.hpp"

namespace bts::testing {

// The value of a result; an error fails the test.
template <typename T>
T must(result<T>&& outcome) {
  if (!outcome) throw std::runtime_error(outcome.error().text());
  return *std::move(outcome);
}

inline void must(const result<void>& outcome) {
  if (!outcome) throw std::runtime_error(outcome.error().text());
}

// Those named in BTS_TEST_SOURCES, with commas between; by default the two that need no module.
std::vector<source_kind> sources_under_test();
std::string source_label(const ::testing::TestParamInfo<source_kind>& info);

std::string labelled_program(const std::string& name);
std::string subject_program(const std::string& name);
std::map<std::string, std::uint64_t> symbols_of(const std::string& path);

// Passes on every signal. Returns the wait status of the session's first process.
int run_to_end(session& traced);

// How often the children that end during `work` have stopped or slept, in all.
std::uint64_t stops_during(const std::function<void()>& work);

// For a process with one thread. Leaves it stopped there, with no breakpoint.
void run_to_breakpoint(session& traced, std::uint64_t address);

// For command::prepare_child: makes two runs of a program use the same addresses.
void fix_addresses();

std::vector<record> oldest_first(const history& records);
// Fails the test if a thread's trace has a gap or a break, lacks code, or has an event at an
// address where the program had none.
void expect_whole_trace(const trace& recorded);

// A subject that runs untraced, with pipes for its input and output.
class running_subject {
 public:
  // Returns once it has written a byte. The caller waits for it.
  explicit running_subject(const std::string& name, const char* argument = nullptr);

  [[nodiscard]] pid_t pid() const { return pid_; }
  void close_input() { input_.reset(); }

 private:
  pid_t pid_ = 0;
  unique_fd input_;
};

// Empty if there is none.
std::string first_difference(const std::vector<record>& actual,
                             const std::vector<record>& expected);

// Keeps all that it is given.
struct collector final : trace_sink {
  void on_thread(const thread_info& thread) override { threads[thread.id] = thread; }
  void on_records(thread_id thread, sequence_number first, std::span<const record> made) override;
  void on_event(thread_id thread, const event& what) override { events[thread].push_back(what); }

  std::map<thread_id, thread_info> threads;
  std::map<thread_id, std::vector<record>> records;
  std::map<thread_id, std::vector<event>> events;
};

}  // namespace bts::testing

namespace bts {
void PrintTo(const record& made, std::ostream* out);
void PrintTo(source_kind source, std::ostream* out);
}  // namespace bts
