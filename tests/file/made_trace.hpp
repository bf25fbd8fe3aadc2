// SPDX-License-Identifier: MIT
// Traces made by hand, and ways to compare them.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include <bts/trace_file.hpp>

namespace bts::test {

struct made_thread {
  thread_info info;
  sequence_number oldest = 0;
  std::vector<record> records;  // Oldest first.
  std::vector<event> events;
};

class made_trace final : public trace {
 public:
  made_thread& add_thread(std::vector<record> records, sequence_number oldest = 0);

  [[nodiscard]] std::vector<thread_info> threads() const override;
  [[nodiscard]] history records(thread_id thread) const override;
  [[nodiscard]] std::span<const event> events(thread_id thread) const override;

  std::vector<made_thread> all;
};

// A seeded walk through `edge_count` branches, most of which have a usual successor.
std::vector<record> wander(std::size_t count, std::size_t edge_count, unsigned seed = 1);

// Every type of record and event, with no two fields alike. sample-v1.bts holds the same.
made_trace trace_of_everything();
run_info run_of_everything();
void write_everything(const std::string& path);

std::vector<record> oldest_first(const history& records);
// Every field of every thread and event, as text.
std::string threads_and_events(const trace& source);
// Fails the test unless the two are alike in all that a trace offers.
void expect_same_trace(const trace& actual, const trace& expected);

// Throws, and so fails the test, if there is an error.
template <typename T>
T must(result<T>&& outcome) {
  if (!outcome) throw std::runtime_error(outcome.error().text());
  return *std::move(outcome);
}

}  // namespace bts::test
