// SPDX-License-Identifier: MIT
// Snapshots on triggers. trigger_subject.cpp has the scenes.
#include <algorithm>
#include <csignal>
#include <filesystem>

#include <bts/code_search.hpp>
#include <bts/trigger_set.hpp>

#include "record/recording.hpp"

namespace bts::test {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::SizeIs;

constexpr const char* scenes = TRIGGER_SUBJECT;
constexpr std::uint64_t slow_call_ns = 400'000'000;

// The trigger of each snapshot beside the trace. The files are removed.
std::vector<fired_trigger> take_snapshots(const std::string& path) {
  std::vector<fired_trigger> all;
  for (std::uint64_t number = 1;; ++number) {
    const result<trace_file> file = trace_file::open(snapshot_path(path, number));
    if (!file) return all;
    const fired_trigger& cause = all.emplace_back(*trigger_of(*file));
    EXPECT_EQ(cause.number, number);
    EXPECT_EQ(file->run().end, run_end::snapshot);
    const history records = file->records(cause.thread);
    EXPECT_EQ(records.range().total, cause.sequence);
    if (cause.kind == trigger_kind::call) {
      EXPECT_EQ(records[0].to(), cause.address);
    }
    EXPECT_THAT(file->damage(), IsEmpty());
    std::filesystem::remove(snapshot_path(path, number));
  }
}

class triggers : public recording {
 protected:
  triggers() { source = "translate"; }

  ending record_scene(words options, const words& scene) {
    options.insert(options.end(), {"--", scenes});
    options.insert(options.end(), scene.begin(), scene.end());
    ending ended = run(record(options));
    EXPECT_EQ(ended.status, 0) << ended.err;
    return ended;
  }
  std::vector<fired_trigger> slow_calls(const std::string& function, const words& scene) {
    record_scene({"--snapshot-at", function, "--slower-than", "200ms"}, scene);
    return fired();
  }

  std::vector<fired_trigger> fired() { return take_snapshots(path); }
};

MATCHER_P2(IsTrigger, kind, text, "") {
  return arg.kind == kind && arg.text == text;
}

MATCHER_P(IsSlowCallOf, function, "") {
  *result_listener << "it took " << arg.duration_ns << " ns";
  return arg.kind == trigger_kind::slow_call && arg.text == function &&
         arg.duration_ns >= slow_call_ns * 0.99 && arg.duration_ns < 50 * slow_call_ns;
}

TEST_F(triggers, fire_at_each_call_up_to_a_limit_and_the_program_goes_on) {
  EXPECT_THAT(record_scene({"--snapshot-at", "serve"}, {"calls", "1000"}).err,
              AllOf(HasSubstr("trace.10.bts"), HasSubstr("--max-snapshots")));
  EXPECT_THAT(fired(), AllOf(SizeIs(10), Each(IsTrigger(trigger_kind::call, "serve"))));
  EXPECT_EQ(saved().run().end, run_end::exited);
  EXPECT_EQ(trigger_of(saved()), nullptr);

  record_scene({"--all", "--max-snapshots", "2", "--snapshot-at", "serve"}, {"calls", "3"});
  EXPECT_EQ(trace_file::open(path + ".2.bts")->records(thread_id{0}).range().oldest, 0);
  EXPECT_THAT(fired(), SizeIs(2));
}

TEST_F(triggers, fire_at_a_line_and_once_for_a_loop_through_the_entry) {
  const std::string text = contents_of(BTS_SOURCE_DIR "/tests/record/trigger_subject.cpp");
  const std::string line =
      "trigger_subject.cpp:" +
      std::to_string(1 + std::ranges::count(text.substr(0, text.find("The line to stop")), '\n'));
  record_scene({"--snapshot-at", line}, {"calls", "2"});
  EXPECT_THAT(fired(), AllOf(SizeIs(2), Each(IsTrigger(trigger_kind::reach, line))));
  record_scene({"--snapshot-at", "counts_down"}, {"loop"});
  EXPECT_THAT(fired(), SizeIs(1));
}

TEST_F(triggers, follow_libraries_children_and_exec) {
  EXPECT_THAT(record_scene({"--snapshot-at", "answer"}, {"plugin", PLUGIN}).err,
              Not(HasSubstr("no code matches")));
  EXPECT_THAT(fired(), SizeIs(2));
  record_scene({"--snapshot-at", "serve"}, {"children"});
  EXPECT_THAT(fired(), SizeIs(2));
}

TEST_F(triggers, that_never_matched_are_reported_with_near_names) {
  const ending ended = record_scene({"--snapshot-at", "hand_ovr", "--snapshot-at", "idle"}, {});
  EXPECT_THAT(ended.err, AllOf(HasSubstr("no code matches 'hand_ovr'"), HasSubstr("hand_over"),
                               Not(HasSubstr("'idle'"))));
}

TEST_F(triggers, on_a_function_that_the_linker_chooses_say_so) {
  for (const char* name : {"strlen", "memcpy"})
    EXPECT_THAT(record_scene({"--snapshot-at", name}, {}).err, HasSubstr("several versions"))
        << name;
}

TEST_F(triggers, refuse_options_that_make_no_sense) {
  const std::pair<words, const char*> cases[] = {
      {{"--slower-than", "1ms"}, "needs --snapshot-at"},
      {{"--snapshot-at", "f", "--max-snapshots", "0"}, "--max-snapshots 0"},
      {{"--snapshot-at", "main.c:"}, "lacks a file or a line"},
      {{"--snapshot-at", "f", "-o", "/dev/null"}, "regular file"}};
  for (auto [command, complaint] : cases) {
    command.insert(command.begin(), {tool, "record"});
    command.emplace_back(scenes);
    const ending refused = run(command);
    EXPECT_EQ(refused.status, 125);
    EXPECT_THAT(refused.err, HasSubstr(complaint));
  }
}

TEST_F(triggers, find_the_one_slow_call_also_through_a_tail_call) {
  EXPECT_THAT(slow_calls("hand_over", {"one_slow", "1000"}),
              ElementsAre(IsSlowCallOf("hand_over")));
  EXPECT_THAT(slow_calls("serve", {"threads"}), ElementsAre(IsSlowCallOf("serve")));
}

TEST_F(triggers, time_each_call_of_a_recursion_and_say_when_it_is_too_deep) {
  EXPECT_THAT(slow_calls("recurse", {"recursion", "500"}), ElementsAre(IsSlowCallOf("recurse")));
  EXPECT_THAT(
      record_scene({"--snapshot-at", "recurse", "--slower-than", "200ms"}, {"recursion", "50000"})
          .err,
      HasSubstr("some calls of recurse are not timed"));
  const std::vector<fired_trigger> deep = fired();
  ASSERT_THAT(deep, Not(IsEmpty()));
  EXPECT_THAT(deep.back(), IsSlowCallOf("recurse"));
}

TEST_F(triggers, take_no_later_return_for_that_of_a_call_that_was_left) {
  EXPECT_THAT(slow_calls("serve", {"longjmp"}), IsEmpty());
  EXPECT_THAT(slow_calls("serve", {"exception"}), IsEmpty());
}

TEST_F(triggers, time_a_call_across_a_switch_of_stacks) {
  EXPECT_THAT(slow_calls("serve", {"switch"}), ElementsAre(IsSlowCallOf("serve")));
}

TEST_F(triggers, leave_registers_flags_and_the_trace_alone_while_signals_strike) {
  record_scene({"--snapshot-at", "keeps_all", "--slower-than", "1h"}, {"signals", "2000000"});
  EXPECT_EQ(run({tool, "verify", path}).status, 0);
}

TEST_F(triggers, work_in_a_running_process_which_then_runs_on) {
  process server({scenes, "server"});
  await([&] { return status_field(server.pid(), "State").starts_with('S'); });
  process recorder(record({"-p", std::to_string(server.pid()), "--snapshot-at", "serve",
                           "--snapshot-at", "sreve", "--slower-than", "200ms"}));
  recorder.await_message("so far, no code matches 'sreve'");
  server.send("ffsff");
  recorder.await_message("trace.1.bts");
  kill(recorder.pid(), SIGINT);
  EXPECT_EQ(recorder.finish().status, 0);
  EXPECT_THAT(fired(), ElementsAre(IsSlowCallOf("serve")));
  server.send("ff");
  EXPECT_EQ(server.finish().status, 0);
}

TEST_F(triggers, fire_when_the_program_asks_which_does_nothing_untraced) {
  record_scene({}, {"ask", "bad\x1b[2J sum"});
  EXPECT_THAT(fired(), ElementsAre(IsTrigger(trigger_kind::request, "bad\x1b[2J sum"),
                                   IsTrigger(trigger_kind::request, "")));
  record_scene({"--max-snapshots", "0"}, {"ask", "no"});
  EXPECT_THAT(fired(), IsEmpty());
  EXPECT_EQ(run({scenes, "confined"}).status, 0);
}

// Under the module's sources, the tripwires are traps in the program's own code.
TEST_P(recording_by_source, fires_for_a_call_and_a_slow_call) {
  const auto record_orders = [&](words options, const std::string& orders) {
    process server({scenes, "server"});
    await([&] { return status_field(server.pid(), "State").starts_with('S'); });
    options.insert(options.end(), {"-p", std::to_string(server.pid()), "--snapshot-at", "serve"});
    process recorder(record(options));
    recorder.await_message("attached");
    server.send(orders);
    EXPECT_EQ(server.finish().status, 0);
    EXPECT_EQ(recorder.finish().status, 0);
    return take_snapshots(path);
  };
  EXPECT_THAT(record_orders({}, "ff"), SizeIs(2));
  EXPECT_THAT(record_orders({"--slower-than", "200ms"}, "fsf"), ElementsAre(IsSlowCallOf("serve")));
}

// The single steps of a whole run, and the stops at a breakpoint in `serve`.
std::pair<int, int> count_stops(const char* calls, bool has_breakpoint) {
  session traced = *session::launch({{scenes, "calls", calls}}, {.source = source_kind::translate});
  trigger_set set;
  EXPECT_TRUE(set.add("serve"));
  set.only_slower_than(std::chrono::hours(1));
  EXPECT_TRUE(set.arm(traced));
  resolver code(traced);
  const std::uint64_t entry = find_code(code, thread_id{0}, "::serve")->at(0)->address;
  EXPECT_EQ(traced.remove_breakpoint(traced.pid(), entry).error().code, error_code::not_found);
  EXPECT_TRUE(traced.add_breakpoint(traced.pid(), entry));
  EXPECT_TRUE(has_breakpoint || traced.remove_breakpoint(traced.pid(), entry));
  int breakpoints = 0;
  while (!traced.finished() && traced.resume_all())
    breakpoints += traced.wait()->reason == stop_reason::breakpoint;
  return {traced.counters(thread_id{0})->single_steps, breakpoints};
}

TEST(trigger_set, costs_a_fast_call_no_stop_and_leaves_breakpoints_alone) {
  // A stop at a tripwire ends in a single step. A few are for translating, and for full buffers.
  EXPECT_LT(count_stops("1000000", false).first, 1000);
  const auto [steps, breakpoints] = count_stops("200", true);
  EXPECT_GE(steps, 200);
  EXPECT_EQ(breakpoints, 200);
}

}  // namespace
}  // namespace bts::test
