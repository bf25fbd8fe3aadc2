// SPDX-License-Identifier: MIT
// What led to a fault survives whatever runs after it.
#include "evidence/recorded_run.hpp"

namespace bts::testing {
namespace {

constexpr std::uint64_t fault_ring = 1000;

words trouble(const std::string& name, std::uint64_t rounds) {
  return {evidence_program("troubles"), name, std::to_string(rounds)};
}

// The functions that the newest records led to, oldest first.
std::string last_targets(const trace& source, std::uint64_t count) {
  resolver code(source);
  const history records = source.records(first_thread).last(count);
  std::string names;
  for (auto each = records.end(); each != records.begin();) {
    --each;
    names += function_name(code.locate(first_thread, each.sequence(), (*each).to())) + " ";
  }
  return names;
}

void expect_bug(const trace& source, const handled_fault& fault) {
  EXPECT_GT(source.records(first_thread).range().oldest, fault.sequence);
  const auto view = trace_at_fault(source, fault);
  EXPECT_EQ(view->records(first_thread).range(),
            (sequence_range{fault.sequence - fault_ring, fault.sequence}));
  EXPECT_EQ(last_targets(*view, 4), "work step_before work bug ");
  EXPECT_THAT(stack_text(*view), ::testing::ContainsRegex("^bug work .*main .*_start $"));

  const auto& signal = std::get<signal_delivered>(view->events(first_thread).back().what);
  EXPECT_EQ(signal.number, SIGSEGV);
  EXPECT_EQ(signal.handler, 0U);
  EXPECT_EQ(signal.crash->regs.rip, signal.pc);
  EXPECT_EQ(signal.crash->regs.rsp, fault.stack->regs.rsp);
}

// Checks the oldest kept fault, in the session and in its file.
void expect_kept(const std::string& handler, handler_outcome outcome,
                 source_kind source = source_kind::translate) {
  const std::uint64_t rounds = source == source_kind::translate ? 5'000'000 : 2 * fault_ring;
  session traced = launch_with_ring(trouble(handler, rounds), fault_ring, source);
  run_to_end(traced);
  const trace_file file = saved_and_opened(traced);
  for (const trace* each : std::initializer_list<const trace*>{&traced, &file}) {
    const auto faults = handled_faults(*each, first_thread);
    ASSERT_FALSE(faults.empty());
    EXPECT_LE(faults.size(), 4U);
    EXPECT_EQ(faults[0]->outcome, outcome);
    expect_bug(*each, *faults[0]);
  }
}

TEST(handled_fault, survives_a_handler_that_aborts) {
  expect_kept("log_and_abort", handler_outcome::running);
}

TEST(handled_fault, survives_a_handler_that_raises_it_again) {
  expect_kept("log_and_raise", handler_outcome::running);
}

TEST(handled_fault, survives_a_handler_that_returns_to_it) {
  expect_kept("log_and_return", handler_outcome::returned);
}

TEST(handled_fault, survives_a_chain_of_handlers) {
  expect_kept("log_and_pass_on", handler_outcome::running);
}

TEST(handled_fault, survives_the_faults_of_its_handler) {
  expect_kept("probe_and_abort", handler_outcome::running);
}

TEST(handled_fault, survives_a_panic_under_every_source) {
  for (const source_kind source : sources_under_test()) {
    SCOPED_TRACE(name(source));
    expect_kept("return_into_panic", handler_outcome::redirected, source);
  }
}

TEST(handled_fault, keeps_its_code_when_old_events_are_dropped) {
  const trace_file file = record_run(trouble("log_and_execute", 10), fault_ring);
  EXPECT_LT(file.events(first_thread).size(), 9000U);
  expect_bug(file, *handled_faults(file, first_thread).at(0));
}

TEST(handled_fault, may_be_an_abort) {
  const trace_file file = record_run(trouble("handled_abort", 100'000), fault_ring);
  const auto fault = handled_faults(file, first_thread).at(0);
  EXPECT_EQ(fault->signal.number, SIGABRT);
  EXPECT_THAT(stack_text(*trace_at_fault(file, *fault)),
              ::testing::HasSubstr(" abort handled_abort main "));
}

TEST(handled_fault, that_comes_all_the_time_is_kept_in_brief) {
  const trace_file file = record_run(trouble("faults_on_purpose", 2000), 1);
  const auto faults = handled_faults(file, first_thread);
  ASSERT_EQ(faults.size(), 2U);
  EXPECT_EQ(faults[1]->earlier_times, 1999U);
  EXPECT_EQ(faults[1]->outcome, handler_outcome::redirected);
  EXPECT_EQ(faults[1]->returned_to, faults[1]->signal.pc + 2);
  EXPECT_TRUE(faults[1]->stack->words.empty());
}

TEST(handled_fault, that_is_new_is_kept_in_full_after_any_number_of_others) {
  const trace_file file = record_run(trouble("crash_after_faults_on_purpose", 2000), fault_ring);
  const auto faults = handled_faults(file, first_thread);
  ASSERT_EQ(faults.size(), 2U);
  EXPECT_EQ(faults[0]->outcome, handler_outcome::abandoned);
  expect_bug(file, *faults[1]);
}

TEST(handled_fault, in_brief_still_has_its_last_steps_and_its_stack) {
  const trace_file file = record_run(trouble("crash_at_known_fault", 2000), fault_ring);
  const auto view = trace_at_fault(file, *handled_faults(file, first_thread).back());
  EXPECT_EQ(view->records(first_thread).size(), 256U);
  EXPECT_EQ(last_targets(*view, 1), "checked_load ");
  EXPECT_THAT(stack_text(*view),
              ::testing::ContainsRegex("^checked_load crash_at_known_fault main .*_start $"));
}

TEST(handled_fault, has_the_whole_run_before_it_in_a_streamed_file) {
  const test::scratch_folder folder;
  trace_writer writer = must(trace_writer::create(folder / "trace"));
  session traced = must(session::launch({trouble("log_and_abort", 100'000)},
                                        {.ring_records = fault_ring, .sink = &writer}));
  run_to_end(traced);
  writer.save_evidence(traced, first_thread);
  must(writer.finish());

  const trace_file file = must(trace_file::open(folder / "trace"));
  const auto view = trace_at_fault(file, *handled_faults(file, first_thread).at(0));
  EXPECT_EQ(view->records(first_thread).range().oldest, 0U);
  EXPECT_EQ(last_targets(*view, 4), "work step_before work bug ");
}

}  // namespace
}  // namespace bts::testing
