// SPDX-License-Identifier: MIT
// What a debugger does to a session, under every source.
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>

#include "sources/harness.hpp"

namespace bts::testing {
namespace {

class debugging : public ::testing::TestWithParam<source_kind> {
 protected:
  session start(const std::string& program, session_options options = {}) {
    at_ = symbols_of(labelled_program(program));
    options.source = GetParam();
    return must(session::launch({{labelled_program(program)}}, options));
  }

  static stop go(session& traced) {
    must(traced.resume(traced.pid()));
    return must(traced.wait());
  }

  static std::uint64_t pc(session& traced) { return must(traced.get_registers(traced.pid())).rip; }

  std::map<std::string, std::uint64_t> at_;
};

TEST_P(debugging, a_breakpoint_is_met_each_time_and_leaves_no_mark) {
  session traced = start("branch_forms");
  must(traced.add_breakpoint(traced.pid(), at_["leaf"]));
  for (const char* caller : {"direct_call", "register_call", "memory_call", "stack_call"}) {
    const stop met = go(traced);
    ASSERT_EQ(met.reason, stop_reason::breakpoint);
    EXPECT_EQ(pc(traced), at_["leaf"]);
    EXPECT_EQ(traced.records(met.thread)[0].from(), at_[caller]);
    std::uint8_t opcode = 0;
    must(traced.read_memory(met.tid, at_["leaf"], {&opcode, 1}));
    EXPECT_EQ(opcode, 0xc3);
  }
  EXPECT_EQ(go(traced).reason, stop_reason::exited);
}

// Runs to the next stop at a system call: "+0" is the way into read, and "-0" the way out.
std::string next_call(session& traced) {
  for (int signal = 0;;) {
    must(traced.resume(traced.pid(), signal));
    const stop next = must(traced.wait());
    if (next.reason == stop_reason::exited) return "exited";
    if (next.reason != stop_reason::signal)
      return (next.reason == stop_reason::system_call_entered ? "+" : "-") +
             std::to_string(next.address);
    signal = next.signal;
  }
}

TEST_P(debugging, caught_calls_stop_both_ways_and_leave_the_trace_whole) {
  session traced = start("signals");
  must(traced.catch_system_calls(traced.pid(),
                                 [](int number) { return number == SYS_rt_sigreturn; }));
  EXPECT_EQ(next_call(traced), "+15");
  EXPECT_EQ(next_call(traced), "-15");
  must(traced.catch_system_calls(traced.pid(), nullptr));
  EXPECT_EQ(next_call(traced), "exited");
  expect_whole_trace(traced);
}

TEST_P(debugging, a_caught_call_is_reported_once_and_can_be_left) {
  running_subject server("workers");
  session traced = must(session::attach(server.pid(), {.source = GetParam()}));
  must(
      traced.catch_system_calls(traced.pid(), [](int number) { return number == SYS_epoll_wait; }));
  ASSERT_EQ(next_call(traced), "+232");
  for (int round = 0; round < 3; ++round) {
    must(traced.resume(traced.pid()));
    must(traced.interrupt(traced.pid()));
    EXPECT_EQ(must(traced.wait()).reason, stop_reason::interrupted);
  }
  server.close_input();
  EXPECT_EQ(next_call(traced), "-232");
  must(traced.catch_system_calls(traced.pid(), [](int) { return true; }));
  EXPECT_EQ(next_call(traced).front(), '+');
  must(traced.detach());
  int status = -1;
  EXPECT_EQ(waitpid(server.pid(), &status, 0), server.pid());
  EXPECT_EQ(status, 0);
}

TEST_P(debugging, breakpoints_come_and_go_in_code_that_has_run) {
  session traced = start("long_loop");
  run_to_breakpoint(traced, at_["again"]);
  run_to_breakpoint(traced, at_["top"]);
  EXPECT_EQ(must(traced.get_registers(traced.pid())).rbx, 1000U);
  run_to_breakpoint(traced, at_["last"]);
  EXPECT_EQ(traced.records(thread_id{0}).size(), 1000U);
  EXPECT_LT(must(traced.counters(thread_id{0})).single_steps,
            GetParam() == source_kind::step ? 3000U : 5U);
  EXPECT_EQ(traced.add_breakpoint(traced.pid(), 8).error().code, error_code::not_found);
}

TEST_P(debugging, a_step_runs_one_instruction_and_records_it) {
  session traced = start("branch_forms");
  for (const char* label : {"near_jump", "to_next", "direct_call", "leaf", "after_direct"}) {
    must(traced.step(traced.pid()));
    ASSERT_EQ(must(traced.wait()).reason, stop_reason::stepped);
    EXPECT_EQ(pc(traced), at_[label]);
    EXPECT_EQ(traced.records(thread_id{0})[0].to(), at_[label]);
  }
}

TEST_P(debugging, a_step_with_a_signal_stops_in_the_handler) {
  session traced = start("signals");
  const stop signalled = go(traced);
  ASSERT_EQ(signalled.signal, SIGUSR1);
  must(traced.step(signalled.tid, SIGUSR1));
  EXPECT_EQ(must(traced.wait()).reason, stop_reason::stepped);
  EXPECT_EQ(pc(traced), at_["on_user"]);
}

TEST_P(debugging, a_moved_program_counter_is_an_event) {
  session traced = start("long_loop");
  run_to_breakpoint(traced, at_["again"]);
  registers regs = must(traced.get_registers(traced.pid()));
  regs.rip = at_["last"];
  must(traced.set_registers(traced.pid(), regs));
  const auto moved = std::get<pc_moved>(traced.events(thread_id{0}).back().what);
  EXPECT_EQ(moved.from, at_["again"]);
  EXPECT_EQ(moved.to, at_["last"]);
  EXPECT_EQ(run_to_end(traced), 0);
  EXPECT_EQ(traced.records(thread_id{0}).size(), 1U);
}

TEST_P(debugging, patched_code_runs_as_patched) {
  session traced = start("long_loop");
  run_to_breakpoint(traced, at_["again"]);
  run_to_breakpoint(traced, at_["top"]);
  const std::uint8_t two_no_ops[] = {0x90, 0x90};
  must(traced.write_memory(traced.pid(), at_["again"], two_no_ops));
  EXPECT_EQ(run_to_end(traced), 0);
  EXPECT_EQ(traced.records(thread_id{0}).size(), 2U);
}

TEST_P(debugging, a_forked_child_is_reported_and_has_no_breakpoints) {
  session traced = start("fork", {.stop_at_fork = true});
  must(traced.add_breakpoint(traced.pid(), at_["leaf"]));
  const stop forked = go(traced);
  ASSERT_EQ(forked.reason, stop_reason::forked);
  must(traced.resume(forked.child));
  const stop ended = must(traced.wait());
  EXPECT_EQ(ended.reason, stop_reason::exited);
  EXPECT_EQ(ended.wait_status, W_EXITCODE(3, 0));
}

TEST_P(debugging, exec_is_reported_at_the_first_instruction) {
  std::vector<code_change> changes;
  session traced = start("exec", {.stop_at_exec = true, .on_code_change = [&](const auto& change) {
                                    changes.push_back(change);
                                  }});
  changes.clear();
  ASSERT_EQ(go(traced).reason, stop_reason::executed);
  EXPECT_EQ(pc(traced), at_["_start"]);
  ASSERT_FALSE(changes.empty());
  EXPECT_EQ(changes.front().pid, traced.pid());
  EXPECT_EQ(changes.front().mapping->path, labelled_program("exec"));
}

TEST_P(debugging, a_detached_program_runs_on_without_its_breakpoints) {
  session traced = start("blocked_signals");
  run_to_breakpoint(traced, at_["leaf"]);
  must(traced.add_breakpoint(traced.pid(), at_["back"]));
  must(traced.detach());
  int status = -1;
  ASSERT_EQ(waitpid(traced.pid(), &status, 0), traced.pid());
  EXPECT_EQ(status, 0);
  EXPECT_EQ(traced.records(thread_id{0})[0].to(), at_["leaf"]);
}

TEST_P(debugging, ignored_signals_stay_ignored_after_a_detach) {
  session traced = start("ignored_signals");
  run_to_breakpoint(traced, at_["back"]);
  must(traced.detach());
  int status = -1;
  ASSERT_EQ(waitpid(traced.pid(), &status, 0), traced.pid());
  EXPECT_EQ(status, W_EXITCODE(1, 0));
}

INSTANTIATE_TEST_SUITE_P(sources, debugging, ::testing::ValuesIn(sources_under_test()),
                         source_label);

// Apart, since stock QEMU mishandles a watchpoint under the trap flag.
class watching : public debugging {};

TEST_P(watching, a_write_is_reported_after_its_instruction) {
  session traced = start("branch_forms");
  const std::uint64_t slot = must(traced.get_registers(traced.pid())).rsp - 8;
  must(traced.add_watchpoint(traced.pid(), slot, 8, watch_kind::write));
  for (const char* caller : {"direct_call", "register_call"}) {
    const stop fired = go(traced);
    ASSERT_EQ(fired.reason, stop_reason::watchpoint);
    EXPECT_EQ(fired.address, slot);
    EXPECT_EQ(pc(traced), at_["leaf"]);
    EXPECT_EQ(traced.records(fired.thread)[0].from(), at_[caller]);
  }
  EXPECT_EQ(traced.add_watchpoint(traced.pid(), slot + 9, 24, watch_kind::access).error().code,
            error_code::limit_exceeded);
  must(traced.remove_watchpoint(traced.pid(), slot, 8, watch_kind::write));
  EXPECT_EQ(go(traced).reason, stop_reason::exited);
}

INSTANTIATE_TEST_SUITE_P(sources, watching, ::testing::ValuesIn(sources_under_test()),
                         source_label);

}  // namespace
}  // namespace bts::testing
