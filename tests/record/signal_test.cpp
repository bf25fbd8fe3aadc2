// SPDX-License-Identifier: MIT
// Snapshots, detaching, terminals and job control.
#include <fcntl.h>
#include <sys/wait.h>
#include <termios.h>

#include <csignal>

#include <bts/evidence.hpp>

#include "record/recording.hpp"

namespace bts::test {
namespace {

class terminal {
 public:
  terminal() : master_(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK)) {
    if (unlockpt(master_) != 0) throw std::runtime_error("cannot open a terminal");
  }
  terminal(const terminal&) = delete;
  ~terminal() { close(master_); }

  // For a child: makes this its controlling terminal and its standard error.
  void adopt() const {
    setsid();
    dup2(open(ptsname(master_), O_RDWR | O_CLOEXEC), STDERR_FILENO);
  }
  void type(char key) const { ASSERT_EQ(write(master_, &key, 1), 1); }
  void await_text(const std::string& text) {
    await([&] {
      for (char byte = 0; read(master_, &byte, 1) == 1;) shown_ += byte;
      return shown_.find(text) != std::string::npos;
    });
  }

 private:
  int master_;
  std::string shown_;
};

void expect_running_untraced(process& owner) {
  EXPECT_EQ(status_field(ask_pid(owner), "TracerPid"), "0");
}

TEST_P(recording_by_source, writes_a_snapshot_and_goes_on) {
  for (const char* mode : {"--last=64k", "--all"}) {
    process recorder(record({mode, subject}));
    recorder.send("f");
    for (std::uint64_t round = 1; round <= 2; ++round) {
      recorder.send("l");
      ask_pid(recorder);
      kill(recorder.pid(), SIGUSR1);
      recorder.await_message("wrote a snapshot");
      const trace_file snapshot = saved();
      EXPECT_EQ(snapshot.run().end, run_end::snapshot);
      EXPECT_EQ(hottest_count(snapshot), round * loop_branches);
      EXPECT_EQ(snapshot.threads().size(), 21U);
      EXPECT_FALSE(snapshot.threads()[0].ended);
      const auto stack = last_stack(snapshot, {});
      EXPECT_TRUE(stack && stack->occasion == stack_occasion::snapshot && !stack->words.empty());
    }
    recorder.send("lq");
    EXPECT_EQ(recorder.finish().status, quit_status);
    EXPECT_EQ(saved().run().end, run_end::exited);
    EXPECT_EQ(hottest_count(saved()), 3 * loop_branches);
  }
}

TEST_F(recording, reaps_a_child_that_it_has_inherited) {
  words command = record({subject});
  command.insert(command.begin(),
                 {"/bin/sh", "-c", R"(sleep 600 >&- 2>&- & echo $!; exec "$@")", "sh"});
  process recorder(command);
  const pid_t inherited = std::stoi(recorder.read_line());
  ask_pid(recorder);
  kill(inherited, SIGKILL);
  await([&] { return kill(inherited, 0) != 0; });
  recorder.send("q");
  EXPECT_EQ(recorder.finish().status, quit_status);
}

TEST_P(recording_by_source, a_snapshot_of_a_busy_thread_has_no_gaps) {
  process recorder(record({"--last", "500", subject}));
  const pid_t program = ask_pid(recorder);
  recorder.send("lhb");
  ASSERT_EQ(recorder.read_line(), "busy");
  for (int round = 0; round < 10; ++round) {
    kill(recorder.pid(), SIGUSR1);
    recorder.await_message("wrote a snapshot");
    EXPECT_EQ(saved().records({}).size(), 500U);
    EXPECT_EQ(gap_count(saved()), 0U);
  }
  kill(program, SIGTERM);
  EXPECT_EQ(recorder.finish().status, 0);
}

TEST_P(recording_by_source, attaches_and_detaches_at_ctrl_c) {
  process program({subject, "argument"});
  const pid_t pid = ask_pid(program);
  for (const char* mode : {"--last=64k", "--all"}) {
    // As in the background of a script.
    process recorder(record({mode, "-p", std::to_string(pid)}), [] { signal(SIGINT, SIG_IGN); });
    recorder.await_message("attached");
    kill(recorder.pid(), SIGTSTP);
    recorder.await_message("not suspending");
    program.send("l");
    ask_pid(program);
    kill(recorder.pid(), SIGINT);
    EXPECT_EQ(recorder.finish().status, 0);
    expect_running_untraced(program);
    EXPECT_EQ(hottest_count(saved()), loop_branches);
    EXPECT_EQ(saved().run().end, run_end::detached);
    EXPECT_EQ(saved().run().command, (words{subject, "argument"}));
  }
}

TEST_P(recording_by_source, exits_as_a_program_that_it_attached_to) {
  process program({subject});
  process recorder(record({"-p", std::to_string(ask_pid(program))}));
  recorder.await_message("attached");
  program.send("q");
  EXPECT_EQ(recorder.finish().status, quit_status);
  EXPECT_EQ(program.finish().status, quit_status);
}

TEST_P(recording_by_source, detaches_at_every_signal_that_would_end_it) {
  process program({subject});
  const pid_t pid = ask_pid(program);
  for (const int number : {SIGHUP,  SIGQUIT, SIGILL,  SIGTRAP, SIGABRT,   SIGBUS,  SIGFPE,
                           SIGSEGV, SIGUSR2, SIGALRM, SIGTERM, SIGSTKFLT, SIGXCPU, SIGVTALRM,
                           SIGPROF, SIGIO,   SIGPWR,  SIGSYS,  SIGRTMIN,  SIGRTMAX}) {
    process recorder(record({"-p", std::to_string(pid)}));
    recorder.await_message("attached");
    kill(recorder.pid(), number);
    EXPECT_EQ(recorder.finish().status, 0) << number;
    expect_running_untraced(program);
  }
}

TEST_P(recording_by_source, a_signal_for_the_recorder_alone_leaves_the_program_running) {
  process recorder(record({subject}));
  recorder.send("l");
  ask_pid(recorder);
  kill(recorder.pid(), SIGTERM);
  EXPECT_EQ(recorder.await_change(), W_EXITCODE(128 + SIGTERM, 0));
  expect_running_untraced(recorder);
  EXPECT_EQ(hottest_count(saved()), loop_branches);
}

TEST_P(recording_by_source, a_signal_for_the_whole_job_is_the_programs_business) {
  process recorder(record({subject}));
  recorder.send("h");
  ask_pid(recorder);
  kill(-recorder.pid(), SIGTERM);
  EXPECT_EQ(recorder.read_line(), "caught");
  usleep(300'000);  // A recorder that took it for its own would be gone by now.
  recorder.send("l");
  ask_pid(recorder);
  kill(-recorder.pid(), SIGHUP);
  recorder.await_change();
  EXPECT_EQ(recorder.finish().status, 128 + SIGHUP);
  EXPECT_EQ(hottest_count(saved()), loop_branches);
}

TEST_P(recording_by_source, shows_progress_on_a_terminal_and_leaves_ctrl_c_to_the_program) {
  terminal screen;
  process recorder(record({"--all", subject}), [&screen] { screen.adopt(); });
  recorder.send("h");
  ask_pid(recorder);
  screen.type('\x03');
  EXPECT_EQ(recorder.read_line(), "caught");
  screen.await_text(" so far");
  recorder.send("lq");
  EXPECT_EQ(recorder.finish().status, quit_status);
  EXPECT_EQ(hottest_count(saved()), loop_branches);
}

TEST_P(recording_by_source, shows_progress_on_a_terminal_and_detaches_at_its_ctrl_c) {
  process program({subject});
  const pid_t pid = ask_pid(program);
  terminal screen;
  process recorder(record({"--all", "-p", std::to_string(pid)}), [&screen] {
    screen.adopt();
    termios modes{};
    tcgetattr(STDERR_FILENO, &modes);
    modes.c_lflag |= TOSTOP;
    tcsetattr(STDERR_FILENO, TCSANOW, &modes);
  });
  screen.await_text(" so far");
  screen.type('\x03');
  screen.await_text("wrote ");
  EXPECT_EQ(recorder.finish().status, 0);
  expect_running_untraced(program);
}

TEST_P(recording_by_source, stops_and_continues_with_its_job) {
  for (const bool tidies : {false, true}) {
    process recorder(record({subject}));
    if (tidies) recorder.send("t");
    ask_pid(recorder);
    kill(-recorder.pid(), SIGTSTP);
    ASSERT_EQ(recorder.await_change(), W_STOPCODE(SIGTSTP));
    if (tidies) {
      EXPECT_EQ(recorder.read_line(), "tidied");
    }
    kill(-recorder.pid(), SIGCONT);
    recorder.send("lq");
    EXPECT_EQ(recorder.finish().status, quit_status);
    EXPECT_EQ(hottest_count(saved()), loop_branches);
  }
}

TEST_P(recording_by_source, keeps_running_while_only_the_program_is_stopped) {
  process recorder(record({subject}));
  const pid_t program = ask_pid(recorder);
  kill(program, SIGSTOP);
  usleep(100'000);  // A recorder that stopped too would have by now.
  kill(recorder.pid(), SIGUSR1);
  recorder.await_message("wrote a snapshot");
  kill(program, SIGCONT);
  recorder.send("q");
  EXPECT_EQ(recorder.finish().status, quit_status);
}

TEST_P(recording_by_source, stops_recording_after_the_duration) {
  process recorder(record({"--duration", "20ms", subject}));
  recorder.await_message("runs on untraced");
  EXPECT_EQ(saved().run().end, run_end::detached);
  expect_running_untraced(recorder);
  recorder.send("q");
  EXPECT_EQ(recorder.finish().status, quit_status);

  process program({subject});
  EXPECT_EQ(run(record({"--duration", "0.02", "-p", std::to_string(ask_pid(program))})).status, 0);
  expect_running_untraced(program);
}

}  // namespace
}  // namespace bts::test
