// SPDX-License-Identifier: MIT
#include <sys/wait.h>

#include <csignal>
#include <tuple>

#include "capi/countdown.h"
#include "capi/support.hpp"

namespace bts::capi_test {
namespace {

constexpr const char* countdown = BTS_BUILD_DIR "/bin/countdown";
const char* const plain_run[] = {countdown, nullptr};

using edge = std::tuple<std::uint64_t, std::uint64_t, int>;
const edge call_edge{CALL_SITE, WORK, BTS_BRANCH_CALL};
const edge return_edge{WORK, AFTER_CALL, BTS_BRANCH_RETURN};
const edge loop_edge{LOOP_BRANCH, CALL_SITE, BTS_BRANCH_CONDITIONAL};
const std::vector<edge> whole_run{return_edge, call_edge, loop_edge,   return_edge,
                                  call_edge,   loop_edge, return_edge, call_edge};

class c_session : public testing::TestWithParam<bts_source> {
 protected:
  void TearDown() override { bts_session_free(session_); }

  void launch(bts_options options = {}, const char* const* arguments = plain_run) {
    options.size = sizeof options;
    options.source = GetParam();
    ASSERT_TRUE(succeeds(bts_session_launch(arguments, nullptr, &options, &session_)));
    pid_ = bts_session_pid(session_);
    start_ = registers().rip;
  }

  user_regs_struct registers() {
    user_regs_struct values{};
    EXPECT_TRUE(succeeds(bts_session_get_registers(session_, pid_, &values)));
    return values;
  }

  bts_stop wait() {
    bts_stop stop{.size = sizeof stop};
    EXPECT_TRUE(succeeds(bts_session_wait(session_, &stop)));
    return stop;
  }

  bts_stop run(int signal = 0) {
    EXPECT_TRUE(succeeds(bts_session_resume(session_, pid_, signal)));
    return wait();
  }

  std::vector<edge> edges(const bts_trace* trace = nullptr) {
    std::vector<edge> found;
    for (const bts_record& record : all_records(trace ? trace : bts_session_trace(session_)))
      found.emplace_back(record.from - start_, record.to - start_, record.branch_kind);
    return found;
  }

  void expect_whole_run_in(bts_writer* writer, const std::string& path) {
    bts_run run{.size = sizeof run, .command = plain_run, .end = BTS_RUN_EXITED};
    EXPECT_TRUE(succeeds(bts_writer_describe(writer, &run)));
    EXPECT_TRUE(succeeds(bts_writer_finish(writer)));
    bts_session_free(std::exchange(session_, nullptr));
    bts_writer_free(writer);
    bts_file* file = nullptr;
    ASSERT_TRUE(succeeds(bts_file_open(path.c_str(), &file)));
    EXPECT_EQ(edges(bts_file_trace(file)), whole_run);
    EXPECT_TRUE(succeeds(bts_file_run(file, &run)));
    EXPECT_STREQ(run.command[0], countdown);
    bts_file_free(file);
  }

  bts_session* session_ = nullptr;
  pid_t pid_ = 0;
  std::uint64_t start_ = 0;
};

TEST_P(c_session, records_a_run_inside_the_callers_wait_loop) {
  EXPECT_TRUE(succeeds(bts_source_probe(GetParam())));
  ASSERT_NO_FATAL_FAILURE(launch());
  EXPECT_EQ(bts_session_source(session_), GetParam());
  ASSERT_TRUE(succeeds(bts_session_resume_all(session_)));
  bts_stop stop{.size = sizeof stop};
  while (!bts_session_finished(session_)) {
    int status = 0;
    const pid_t tid = waitpid(-1, &status, __WALL);
    ASSERT_TRUE(bts_session_owns(session_, tid));
    ASSERT_TRUE(succeeds(bts_session_handle(session_, tid, status, &stop)));
    EXPECT_EQ(stop.reason, bts_session_finished(session_) ? BTS_STOP_EXITED : BTS_STOP_NONE);
  }
  EXPECT_EQ(WEXITSTATUS(stop.wait_status), 7);
  EXPECT_EQ(edges(), whole_run);

  int ends = 0;
  const auto count = [](uint32_t, bool ended, void* total) { *static_cast<int*>(total) += ended; };
  EXPECT_TRUE(succeeds(bts_session_take_notifications(session_, count, &ends)));
  EXPECT_EQ(ends, 1);
  EXPECT_TRUE(succeeds(bts_session_forget(session_, 0)));
  EXPECT_THAT(edges(), testing::IsEmpty());
}

TEST_P(c_session, keeps_the_newest_records_of_a_small_ring) {
  ASSERT_NO_FATAL_FAILURE(launch({.ring_records = 2}));
  run();
  EXPECT_THAT(edges(), testing::ElementsAre(return_edge, call_edge));
  bts_counters counters{.size = sizeof counters};
  uint32_t thread = 9;
  ASSERT_TRUE(succeeds(bts_session_find_thread(session_, pid_, &thread)));
  ASSERT_TRUE(succeeds(bts_session_counters(session_, thread, &counters)));
  EXPECT_EQ(counters.written, 8U);
  EXPECT_EQ(counters.lost, 6U);
}

TEST_P(c_session, stops_at_a_breakpoint_steps_and_changes_registers) {
  ASSERT_NO_FATAL_FAILURE(launch());
  ASSERT_TRUE(succeeds(bts_session_add_breakpoint(session_, pid_, start_ + WORK)));
  EXPECT_EQ(run().reason, BTS_STOP_BREAKPOINT);
  EXPECT_TRUE(bts_session_is_stopped(session_, pid_));
  ASSERT_TRUE(succeeds(bts_session_remove_breakpoint(session_, pid_, start_ + WORK)));
  ASSERT_TRUE(succeeds(bts_session_step(session_, pid_, 0)));
  EXPECT_EQ(wait().reason, BTS_STOP_STEPPED);

  user_regs_struct values = registers();
  EXPECT_EQ(values.rip, start_ + AFTER_CALL);
  values.rbx = 1;
  ASSERT_TRUE(succeeds(bts_session_set_registers(session_, pid_, &values)));
  EXPECT_EQ(run().reason, BTS_STOP_EXITED);
  EXPECT_THAT(edges(), testing::ElementsAre(return_edge, call_edge));
}

TEST_P(c_session, reads_and_writes_memory) {
  ASSERT_NO_FATAL_FAILURE(launch());
  std::uint8_t byte = 0;
  size_t count = 0;
  ASSERT_TRUE(
      succeeds(bts_session_read_memory(session_, pid_, start_ + EXIT_STATUS, &byte, 1, &count)));
  EXPECT_EQ(byte, 7);
  EXPECT_EQ(count, 1U);
  EXPECT_EQ(failure_of(bts_session_read_memory(session_, pid_, 0, &byte, 1, &count)),
            BTS_ERROR_NOT_FOUND);
  byte = 42;
  ASSERT_TRUE(succeeds(bts_session_write_memory(session_, pid_, start_ + EXIT_STATUS, &byte, 1)));
  EXPECT_EQ(WEXITSTATUS(run().wait_status), 42);
}

TEST_P(c_session, reads_and_writes_vector_registers) {
  constexpr size_t control_word = 0, mxcsr_mask = 28;
  ASSERT_NO_FATAL_FAILURE(launch());
  size_t size = 0;
  std::uint8_t head[2] = {0, 0x55};
  ASSERT_TRUE(succeeds(bts_session_get_vector_state(session_, pid_, head, 1, &size)));
  EXPECT_THAT(head, testing::ElementsAre(0x7f, 0x55));
  std::vector<std::uint8_t> state(size);
  ASSERT_TRUE(succeeds(bts_session_get_vector_state(session_, pid_, state.data(), size, &size)));
  EXPECT_EQ(state[control_word], 0x7f);
  EXPECT_NE(state[mxcsr_mask], 0);
  EXPECT_TRUE(succeeds(bts_session_set_vector_state(session_, pid_, state.data(), size)));
}

TEST_P(c_session, stops_at_a_watchpoint) {
  ASSERT_NO_FATAL_FAILURE(launch());
  const std::uint64_t slot = registers().rsp - 8;
  EXPECT_EQ(failure_of(bts_session_add_watchpoint(session_, pid_, slot, 8, 2)),
            BTS_ERROR_INVALID_ARGUMENT);
  ASSERT_TRUE(succeeds(bts_session_add_watchpoint(session_, pid_, slot, 8, BTS_WATCH_WRITE)));
  const bts_stop stop = run();
  EXPECT_EQ(stop.reason, BTS_STOP_WATCHPOINT);
  EXPECT_EQ(stop.address, slot);
  ASSERT_TRUE(succeeds(bts_session_remove_watchpoint(session_, pid_, slot, 8, BTS_WATCH_WRITE)));
  EXPECT_EQ(run().reason, BTS_STOP_EXITED);
}

TEST_P(c_session, shows_a_fault_and_the_branch_that_led_to_it) {
  const char* const crashing_run[] = {countdown, "crash", nullptr};
  ASSERT_NO_FATAL_FAILURE(launch({}, crashing_run));
  EXPECT_EQ(run().signal, SIGSEGV);
  siginfo_t info{};
  ASSERT_TRUE(succeeds(bts_session_get_signal_info(session_, pid_, &info)));
  EXPECT_EQ(info.si_addr, reinterpret_cast<void*>(16));
  EXPECT_EQ(edges().at(0), edge(WILD_JUMP, 16 - start_, BTS_BRANCH_INDIRECT_JUMP));
  EXPECT_EQ(WTERMSIG(run(SIGSEGV).wait_status), SIGSEGV);
}

TEST_P(c_session, lists_the_code_and_kills) {
  ASSERT_NO_FATAL_FAILURE(launch());
  std::vector<std::string> paths;
  const auto list = [](const bts_mapping* mapping, void* out) {
    static_cast<decltype(paths)*>(out)->emplace_back(mapping->path);
    return true;
  };
  ASSERT_TRUE(succeeds(bts_session_mappings(session_, pid_, list, &paths)));
  EXPECT_THAT(paths, testing::Contains(testing::EndsWith("/countdown")));
  ASSERT_TRUE(succeeds(bts_session_kill(session_, pid_)));
  EXPECT_EQ(WTERMSIG(wait().wait_status), SIGKILL);
}

TEST_P(c_session, attaches_interrupts_and_detaches) {
  const pid_t child = fork();
  if (child == 0)
    for (;;) pause();
  const bts_options options{.size = sizeof options, .source = GetParam()};
  if (succeeds(bts_session_attach(child, &options, &session_))) {
    EXPECT_TRUE(succeeds(bts_session_resume_all(session_)));
    EXPECT_TRUE(succeeds(bts_session_interrupt(session_, child)));
    EXPECT_EQ(wait().reason, BTS_STOP_INTERRUPTED);
    EXPECT_TRUE(succeeds(bts_session_detach(session_, 0)));
    EXPECT_TRUE(bts_session_finished(session_));
  }
  EXPECT_NE(session_, nullptr);
  int status = 0;
  kill(child, SIGTERM);
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(WTERMSIG(status), SIGTERM);
}

TEST_P(c_session, saves_its_trace) {
  const scratch_file scratch;
  ASSERT_NO_FATAL_FAILURE(launch());
  run();
  bts_writer* writer = nullptr;
  ASSERT_TRUE(succeeds(bts_writer_create(scratch.path.c_str(), &writer)));
  EXPECT_TRUE(succeeds(bts_session_checkpoint(session_)));
  EXPECT_TRUE(succeeds(bts_writer_save(writer, bts_session_trace(session_))));
  expect_whole_run_in(writer, scratch.path);
}

TEST_P(c_session, streams_more_than_its_ring_holds) {
  const scratch_file scratch;
  bts_writer* writer = nullptr;
  ASSERT_TRUE(succeeds(bts_writer_create(scratch.path.c_str(), &writer)));
  ASSERT_NO_FATAL_FAILURE(launch({.ring_records = 2, .writer = writer}));
  run();
  expect_whole_run_in(writer, scratch.path);
}

INSTANTIATE_TEST_SUITE_P(, c_session, testing::Values(BTS_SOURCE_STEP, BTS_SOURCE_TRANSLATE),
                         [](const auto& source) { return bts_source_name(source.param); });

int launch_failure(const bts_options* options, const char* const* arguments = plain_run) {
  bts_session* session = nullptr;
  const int kind = failure_of(bts_session_launch(arguments, nullptr, options, &session));
  EXPECT_EQ(session == nullptr, kind != 0);
  bts_session_free(session);
  return kind;
}

TEST(c_options, may_be_absent_older_or_newer) {
  EXPECT_EQ(launch_failure(nullptr), 0);
  const bts_options older{.size = offsetof(bts_options, flags), .flags = ~0U};
  EXPECT_EQ(launch_failure(&older), 0);
  struct {
    bts_options known;
    std::uint64_t added;
  } newer{{.size = sizeof newer}, 0};
  EXPECT_EQ(launch_failure(&newer.known), 0);
  newer.added = 1;
  EXPECT_EQ(launch_failure(&newer.known), BTS_ERROR_UNSUPPORTED);
}

TEST(c_options, are_checked) {
  constexpr size_t size = sizeof(bts_options);
  const std::pair<bts_options, int> cases[] = {
      {{.size = 0}, BTS_ERROR_INVALID_ARGUMENT},
      {{.size = SIZE_MAX}, BTS_ERROR_INVALID_ARGUMENT},
      {{.size = size, .source = 256}, BTS_ERROR_INVALID_ARGUMENT},
      {{.size = size, .flags = 1U << 31}, BTS_ERROR_UNSUPPORTED},
      {{.size = size, .ring_records = UINT64_MAX}, BTS_ERROR_LIMIT_EXCEEDED}};
  for (const auto& [options, expected] : cases) EXPECT_EQ(launch_failure(&options), expected);
  const char* const missing[] = {"/no/such/program", nullptr};
  EXPECT_EQ(launch_failure(nullptr, missing), BTS_ERROR_CANNOT_EXECUTE);
  EXPECT_EQ(bts_source_name(5), nullptr);
}

TEST(c_options, reach_their_callbacks) {
  std::string said;
  const bts_options options{
      .size = sizeof options,
      .context = &said,
      .on_notice = [](bts_notice_level, const char* text,
                      void* all) { static_cast<std::string*>(all)->append(text); },
      .prepare_child = [](void*) { close(STDIN_FILENO); }};
  bts_session* session = nullptr;
  ASSERT_TRUE(succeeds(bts_session_launch(plain_run, nullptr, &options, &session)));
  EXPECT_THAT(said, testing::HasSubstr(bts_source_name(bts_session_source(session))));
  const std::string descriptors = "/proc/" + std::to_string(bts_session_pid(session)) + "/fd/";
  EXPECT_NE(access((descriptors + "0").c_str(), F_OK), 0);
  EXPECT_EQ(access((descriptors + "2").c_str(), F_OK), 0);
  bts_session_free(session);
}

}  // namespace
}  // namespace bts::capi_test
