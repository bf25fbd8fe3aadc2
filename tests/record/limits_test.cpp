// SPDX-License-Identifier: MIT
// What the tool does when it is killed, runs out of something, or is refused by a sandbox.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>

#include "record/recording.hpp"

namespace bts::test {
namespace {

pid_t tracer_of(pid_t program) {
  return std::stoi(status_field(program, "TracerPid"));
}

void set_limit(pid_t pid, __rlimit_resource resource, rlim_t value) {
  const rlimit limit{value, value};
  ASSERT_EQ(prlimit(pid, resource, &limit, nullptr), 0);
}

TEST_P(recording_by_source, killing_it_leaves_a_service_running_and_the_trace_saved) {
  process service({subject});
  const pid_t pid = ask_pid(service);
  for (const char* mode : {"--last=64k", "--all"}) {
    process recorder(record({mode, "-p", std::to_string(pid)}));
    recorder.await_message("attached");
    EXPECT_THAT(status_field(tracer_of(pid), "Name"), Not(HasSubstr("btstrace")));
    service.send("l");
    ask_pid(service);
    kill(-recorder.pid(), SIGKILL);
    const ending ended = recorder.finish();
    EXPECT_EQ(ended.status, -SIGKILL);
    EXPECT_THAT(ended.err, HasSubstr("wrote "));
    EXPECT_EQ(tracer_of(ask_pid(service)), 0);
    EXPECT_EQ(hottest_count(saved()), loop_branches);
    EXPECT_EQ(saved().run().end, run_end::detached);
  }
}

TEST_P(recording_by_source, stopping_it_does_not_hold_a_service_up) {
  process service({subject});
  process recorder(record({"-p", std::to_string(ask_pid(service))}));
  recorder.await_message("attached");
  kill(-recorder.pid(), SIGSTOP);
  ASSERT_EQ(recorder.await_change(), W_STOPCODE(SIGSTOP));
  service.send("l");
  ask_pid(service);
  kill(-recorder.pid(), SIGCONT);
  kill(recorder.pid(), SIGUSR1);
  recorder.await_message("wrote a snapshot");
  EXPECT_EQ(hottest_count(saved()), loop_branches);
  kill(recorder.pid(), SIGINT);
  EXPECT_EQ(recorder.finish().status, 0);
}

TEST_F(recording, says_so_if_the_tracing_process_is_killed) {
  process service({subject});
  const pid_t pid = ask_pid(service);
  process recorder(record({"-p", std::to_string(pid)}));
  recorder.await_message("attached");
  const pid_t tracer = tracer_of(pid);
  ASSERT_EQ(status_field(tracer, "PPid"), std::to_string(recorder.pid()));
  kill(tracer, SIGKILL);
  const ending ended = recorder.finish();
  EXPECT_EQ(ended.status, 125);
  EXPECT_THAT(ended.err, HasSubstr("which did the tracing, died of signal 9"));
}

TEST_F(recording, does_not_attach_to_itself) {
  const ending ended = run({"sh", "-c", R"(exec "$0" record -o "$1" -p $$)", tool, path});
  EXPECT_EQ(ended.status, 125);
  EXPECT_THAT(folder.names(), IsEmpty());
}

// The sanitizer's allocator takes its address space at the start, and aborts if it fails.
#ifndef __SANITIZE_ADDRESS__
TEST_P(recording_by_source, a_lack_of_memory_ends_the_recording_but_not_the_program) {
  for (const char* mode : {"--last=1M", "--all"}) {
    process recorder(record({mode, subject}));
    const pid_t program = ask_pid(recorder);
    set_limit(recorder.pid(), RLIMIT_AS, std::stol(status_field(recorder.pid(), "VmSize")) * 1024);
    for (int round = 0; round < 200 && tracer_of(program) != 0; ++round) {
      recorder.send("lwf");
      ask_pid(recorder);
    }
    recorder.await_message("runs on untraced");
    recorder.send("p");
    const ending ended = recorder.finish();
    EXPECT_EQ(ended.status, 125);
    EXPECT_EQ(ended.out, "pong\n");
    // Whether the heap or a mapping is refused first depends on the room that the heap has left.
    const auto refused_mapping = HasSubstr("Cannot allocate memory");
    EXPECT_THAT(ended.err, testing::AnyOf(HasSubstr("Cannot allocate memory"), refused_mapping));
    EXPECT_FALSE(saved().records({}).empty());
    EXPECT_THAT(saved().run().failures, testing::Contains(testing::AnyOf(
                                            HasSubstr("Cannot allocate memory"), refused_mapping)));
  }
}
#endif

TEST_P(recording_by_source, a_lack_of_descriptors_ends_the_recording_but_not_the_program) {
  process recorder(record({subject}));
  recorder.send("l");
  ask_pid(recorder);
  const std::filesystem::directory_iterator held("/proc/" + std::to_string(recorder.pid()) + "/fd");
  set_limit(recorder.pid(), RLIMIT_NOFILE, std::ranges::distance(held) + 4);
  recorder.send("fp");
  const ending ended = recorder.finish();
  EXPECT_EQ(ended.status, 125);
  EXPECT_EQ(ended.out, "pong\n");
  EXPECT_THAT(ended.err, HasSubstr("run out of descriptors"));
  EXPECT_EQ(hottest_count(saved()), loop_branches);
  EXPECT_THAT(saved().run().failures, testing::Contains(HasSubstr("descriptors")));
}

TEST_F(recording, takes_all_the_descriptors_that_it_may_have) {
  rlimit descriptors{};
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &descriptors), 0);
  descriptors.rlim_cur = 8;
  const auto lower_soft_limit = [&] { setrlimit(RLIMIT_NOFILE, &descriptors); };
  const ending ended =
      run({tool, "record", "-q", "-o", path, "sh", "-c", "ulimit -n"}, "", lower_soft_limit);
  EXPECT_EQ(ended.status, 0) << ended.err;
  EXPECT_EQ(ended.out, "8\n");
}

TEST_F(recording, no_subcommand_dies_of_the_file_size_limit) {
  ASSERT_EQ(run(record({subject}), "l").status, 0);
  const auto forbid_writing = [] { set_limit(0, RLIMIT_FSIZE, 0); };
  const std::string out = folder / "out";
  for (const words& command :
       {record({subject}), record({"--all", subject}),
        words{tool, "export", path, "--format", "folded", "-o", out},
        words{"sh", "-c", R"(exec "$0" show "$1" >"$2")", tool, path, out}}) {
    const ending ended = run(command, "", forbid_writing);
    EXPECT_THAT(ended.status, testing::AnyOf(1, 125)) << command[1];
    EXPECT_THAT(ended.err, HasSubstr("File too large")) << command[1];
  }
}

// As gVisor and old kernels do.
void refuse_ptrace_request(unsigned request) {
  sock_filter steps[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ptrace, 0, 3),
                         BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args)),
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, request, 0, 1),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EIO),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog filter{std::size(steps), steps};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0)
    _exit(99);
}

TEST_P(recording_by_source, doctor_says_that_it_works_only_if_it_does) {
  for (const unsigned request :
       {PTRACE_SEIZE, PTRACE_SETOPTIONS, PTRACE_GETREGS, PTRACE_SETREGS, PTRACE_SYSCALL,
        PTRACE_CONT, PTRACE_SINGLESTEP, PTRACE_GETSIGINFO, PTRACE_GET_SYSCALL_INFO}) {
    const auto sandbox = [request] { refuse_ptrace_request(request); };
    const std::string report = run({tool, "doctor"}, "", sandbox).out;
    if (testing::Value(report, testing::ContainsRegex(source + " +works"))) {
      EXPECT_NE(request, PTRACE_SEIZE);
      EXPECT_EQ(run(record({subject}), "lq", sandbox).status, quit_status) << request;
      EXPECT_EQ(hottest_count(saved()), loop_branches) << request;
    } else {
      EXPECT_THAT(report, testing::ContainsRegex(source + " +unavailable: ")) << request;
    }
  }
}

}  // namespace
}  // namespace bts::test
