// SPDX-License-Identifier: MIT
// What a program or a caller may do that must neither hurt the program nor hang the tracer.
#include <fcntl.h>
#include <sys/wait.h>

#include <thread>

#include <gmock/gmock.h>

#include "sources/harness.hpp"
#include "support/proc_files.hpp"

namespace bts::testing {
namespace {

class harmless : public ::testing::TestWithParam<source_kind> {
 protected:
  static session start(const char* subject, std::function<void()> prepare = {}) {
    return must(session::launch(
        {{subject_program(subject)}, std::vector<std::string>{}, std::move(prepare)},
        {.source = GetParam()}));
  }

  static stop run_to_signal(session& traced) {
    must(traced.resume_all());
    const stop stopped = must(traced.wait());
    if (stopped.reason != stop_reason::signal) throw std::runtime_error("it stopped for no signal");
    return stopped;
  }

  static int wait_status_of(pid_t pid) {
    int status = -1;
    waitpid(pid, &status, 0);
    return status;
  }

  // Leaves the child of vfork paused, and returns its stop. It ends when `input_` is closed.
  session start_slow_vfork(stop& child) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) throw std::runtime_error("no pipe");
    const unique_fd theirs(ends[0]);
    input_ = unique_fd(ends[1]);
    session traced = start("slow_vfork", [&] { dup2(theirs.get(), STDIN_FILENO); });
    child = run_to_signal(traced);
    return traced;
  }

  unique_fd input_;
};

TEST_P(harmless, a_timer_that_outruns_the_tracer_lets_the_program_get_on) {
  session traced = start("fast_timer");
  EXPECT_EQ(run_to_end(traced), 0);
  expect_whole_trace(traced);
}

TEST_P(harmless, segment_bases_outside_user_space_are_kept) {
  session traced = start("high_bases");
  EXPECT_EQ(run_to_end(traced), 0);
  expect_whole_trace(traced);
}

TEST_P(harmless, a_far_jump_into_32_bit_code_is_followed) {
  session traced = start("mixed_modes");
  EXPECT_EQ(run_to_end(traced), 0);
  expect_whole_trace(traced);
}

TEST_P(harmless, breakpoints_and_detaching_work_after_the_main_thread_has_exited) {
  session traced = start("main_leaves");
  const pid_t tid = run_to_signal(traced).tid;
  const auto later = reinterpret_cast<std::uint64_t>(must(traced.get_signal_info(tid)).si_ptr);
  std::uint8_t first_byte = 0;
  must(traced.read_memory(traced.pid(), later, {&first_byte, 1}));
  must(traced.write_memory(traced.pid(), later, {&first_byte, 1}));
  must(traced.add_breakpoint(tid, later));
  must(traced.resume(tid));
  EXPECT_EQ(must(traced.wait()).address, later);
  must(traced.detach());
  EXPECT_EQ(wait_status_of(traced.pid()), 0);
  expect_whole_trace(traced);
}

TEST_P(harmless, a_parent_in_vfork_is_detached_when_its_child_is_done) {
  stop child;
  session traced = start_slow_vfork(child);
  must(traced.detach(traced.pid()));
  input_.reset();
  must(traced.resume(child.tid));
  while (!traced.finished()) {
    const auto stopped = must(traced.wait_once());
    EXPECT_TRUE(!stopped || stopped->tid == child.tid);
  }
  EXPECT_TRUE(std::get<thread_ended>(traced.events(thread_id{0}).back().what).detached);
  EXPECT_EQ(wait_status_of(traced.pid()), 0);
  expect_whole_trace(traced);
}

TEST_P(harmless, detaching_all_does_not_wait_for_a_child_of_vfork_that_blocks) {
  // The kernel lets go of the parent when the thread that traces it ends.
  pid_t parent = 0;
  std::thread([&] {
    stop child;
    session traced = start_slow_vfork(child);
    parent = traced.pid();
    must(traced.detach());
    EXPECT_TRUE(traced.finished());
    expect_whole_trace(traced);
  }).join();
  while (proc_status(parent).number("TracerPid") != 0) usleep(1000);
  input_.reset();
  EXPECT_EQ(wait_status_of(parent), 0);
}

TEST_P(harmless, a_call_from_another_thread_is_an_error) {
  session traced = start("vdso");
  std::thread([&] {
    for (const error& refused :
         {traced.resume_all().error(), traced.step(traced.pid()).error(), traced.wait().error(),
          traced.poll().error(), traced.interrupt(traced.pid()).error(), traced.detach().error(),
          traced.set_registers(traced.pid(), {}).error()}) {
      EXPECT_EQ(refused.code, error_code::invalid_argument);
      EXPECT_THAT(refused.remedy, ::testing::HasSubstr("thread that created it"));
    }
  }).join();
  EXPECT_EQ(run_to_end(traced), 0);
}

TEST_P(harmless, a_program_does_not_inherit_the_block_on_sigchld) {
  sigset_t blocked;
  sigset_t before;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGCHLD);
  sigaddset(&blocked, SIGUSR2);
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  const session traced = start("vdso");
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  EXPECT_EQ(proc_status(traced.pid()).number("SigBlk", 16), 1U << (SIGUSR2 - 1));
}

// In a guest it is the module that stands in, and here `step`.
TEST(automatic_source, gives_the_next_program_back_to_translate) {
  session traced =
      must(session::launch({{subject_program("narrow_exec"), labelled_program("loops")}}));
  EXPECT_NE(traced.source(), source_kind::translate);
  EXPECT_EQ(run_to_end(traced), 0);
  EXPECT_EQ(traced.source(), source_kind::translate);
  EXPECT_EQ(oldest_first(traced.records(thread_id{0})).at(0).to(),
            symbols_of(subject_program("narrow_exec")).at("_start") + 2);
  expect_whole_trace(traced);
}

INSTANTIATE_TEST_SUITE_P(sources, harmless, ::testing::ValuesIn(sources_under_test()),
                         source_label);

}  // namespace
}  // namespace bts::testing
