// SPDX-License-Identifier: MIT
// The command line, the exit status, and what the program inherits.
#include <fcntl.h>
#include <sys/personality.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>

#include "record/recording.hpp"

namespace bts::test {
namespace {

using testing::ContainsRegex;
using testing::ElementsAre;

TEST(tool, has_a_version_and_help) {
  EXPECT_THAT(run({tool, "--version"}).out, testing::MatchesRegex("btstrace [0-9]+\\.[0-9.]+\n"));
  EXPECT_THAT(run({tool, "--help"}).out, ContainsRegex("doctor.*record"));
  EXPECT_THAT(run({tool, "record", "--help"}).out, HasSubstr("--duration"));
  EXPECT_EQ(run({tool}).status, 2);
  const ending unknown = run({tool, "recrod\x1b[2J"});
  EXPECT_EQ(unknown.status, 2);
  EXPECT_THAT(unknown.err, HasSubstr("'recrod\\x1b[2J' is not a subcommand"));
}

TEST(doctor, reports_on_each_source_and_privilege) {
  const ending report = run({tool, "doctor"});
  EXPECT_EQ(report.status, 0);
  for (const source_kind source : all_sources)
    EXPECT_THAT(report.out, ContainsRegex(std::string(name(source)) +
                                          (probe(source) ? " +works" : " +unavailable: ")));
  EXPECT_THAT(report.out, ContainsRegex("CAP_SYS_PTRACE.*Yama.*CAP_IPC_LOCK.*record uses"));
}

TEST_F(recording, names_a_value_that_makes_no_sense) {
  const std::pair<const char*, words> cases[] = {
      {"--last",
       {"abc", "-1", "1.5k", "64kb", "k", "0x10", "1 k", "0", "99999999999999999999",
        "18014398509481984k", "268435457"}},
      {"--duration", {"soon", "0", "-1", "5x", "nan", "inf", "1e3"}},
      {"--pid", {"0", "-5", "12x", "99999999999"}}};
  for (const auto& [option, values] : cases) {
    for (const std::string& value : values) {
      const ending refused = run(record({option, value, "--", subject}));
      EXPECT_EQ(refused.status, 125) << value;
      EXPECT_THAT(refused.err, testing::AllOf(HasSubstr(option), HasSubstr(value)));
    }
  }
  EXPECT_THAT(run({tool, "record", "--source", "magic", subject}).err,
              HasSubstr("'magic' is not one of auto,"));
  EXPECT_THAT(folder.names(), IsEmpty());
}

TEST_F(recording, takes_short_options_that_are_joined) {
  for (const words& options : {words{"-qo", path}, {"-qo" + path}, {"-o" + path, "-q"}}) {
    for (const words& program : {words{subject}, {"--", subject}}) {
      words command{tool, "record"};
      for (const words& part : {options, program})
        command.insert(command.end(), part.begin(), part.end());
      const ending ended = run(command, "q");
      EXPECT_EQ(ended.status, quit_status) << ended.err;
      EXPECT_EQ(unlink(path.c_str()), 0);
    }
  }
  EXPECT_THAT(run({tool, "record", "-qp", "12x"}).err, HasSubstr("'12x' is not a process"));
}

TEST_F(recording, refuses_options_that_contradict) {
  for (const words& rest : {words{},
                            {"--"},
                            {"-p", "1", "--", subject},
                            {"--all", "--last", "5", subject},
                            {"--nonsense", subject},
                            {"--last"}}) {
    const ending refused = run(record(rest));
    EXPECT_EQ(refused.status, 125);
    EXPECT_THAT(refused.err, HasSubstr("--help"));
  }
}

TEST_F(recording, takes_sizes_as_people_type_them) {
  for (const auto& [text, size] :
       {std::pair{"1", 1U}, {"1000", 1000U}, {"1k", 1024U}, {"2K", 2048U}}) {
    ASSERT_EQ(run(record({"--last", text, subject}), "lll").status, 0);
    EXPECT_EQ(saved().records({}).size(), size);
  }
  EXPECT_EQ(run(record({"--last=1M", subject})).status, 0);
}

TEST_F(recording, chooses_a_source_and_a_file_by_itself) {
  const ending ended =
      run({tool, "record", subject}, "q", [this] { std::ignore = chdir(folder.path().c_str()); });
  EXPECT_EQ(ended.status, quit_status);
  path = folder / "btstrace.bts";
  EXPECT_THAT(ended.err, HasSubstr("using the " + std::string(name(saved().run().source))));
  EXPECT_THAT(ended.err, ContainsRegex("wrote [0-9]+ records .* to btstrace.bts"));
  struct stat facts{};
  ASSERT_EQ(stat(path.c_str(), &facts), 0);
  EXPECT_EQ(facts.st_mode & 0777, 0600U);
}

TEST_F(recording, a_failed_start_leaves_the_old_trace_alone) {
  put_contents(path, "old");
  put_contents(folder / "text", "");
  const std::pair<words, int> cases[] = {{{"--", folder / "absent"}, 127},
                                         {{"--all", "no-such-program-anywhere"}, 127},
                                         {{"--all", folder / "text"}, 126},
                                         {{folder.path()}, 126},
                                         {{"--all", "-p", "2147483647"}, 125}};
  for (const auto& [rest, status] : cases) {
    const ending ended = run(record(rest));
    EXPECT_EQ(ended.status, status);
    EXPECT_THAT(ended.err, HasSubstr(rest.back()));
    EXPECT_EQ(contents_of(path), "old");
    EXPECT_THAT(folder.names(), ElementsAre("text", "trace"));
  }
}

TEST_F(recording, does_not_start_the_program_if_the_trace_cannot_be_written) {
  path = folder / "absent/trace";
  const ending ended = run(record({"echo", "ran"}));
  EXPECT_EQ(ended.status, 125);
  EXPECT_EQ(ended.out, "");
  EXPECT_THAT(ended.err, HasSubstr(path + ": No such file"));
}

TEST_F(recording, fails_if_a_named_source_has_to_give_up_on_the_program) {
  const char* const narrow = BTS_BUILD_DIR "/tests/subjects/narrow";
  const ending ended =
      run({tool, "record", "--source", "translate", "-o", path, "--", "env", narrow});
  EXPECT_EQ(ended.status, 125);
  EXPECT_THAT(ended.err, HasSubstr("runs on unrecorded"));
  EXPECT_THAT(ended.err, HasSubstr("32-bit"));
  EXPECT_TRUE(trace_file::open(path));
}

TEST_F(recording, writes_to_a_device_and_leaves_it_a_device) {
  path = "/dev/null";
  EXPECT_EQ(run(record({subject}), "lq").status, quit_status);
  EXPECT_EQ(run(record({"--all", subject}), "lq").status, quit_status);
  struct stat facts{};
  ASSERT_EQ(stat("/dev/null", &facts), 0);
  EXPECT_EQ(facts.st_mode, S_IFCHR | 0666U);
}

void inherit_odd_things() {
  for (const int ignored : {SIGHUP, SIGINT, SIGCHLD, SIGUSR1, SIGWINCH}) signal(ignored, SIG_IGN);
  sigset_t blocked;
  sigemptyset(&blocked);
  for (const int number : {SIGTERM, SIGALRM, SIGTRAP}) sigaddset(&blocked, number);
  sigprocmask(SIG_BLOCK, &blocked, nullptr);
  dup2(STDOUT_FILENO, 40);
  close(STDERR_FILENO);
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = 200;
  setrlimit(RLIMIT_NOFILE, &descriptors);
  personality(SHORT_INODE);
  umask(0123);
  alarm(3600);
}

TEST_P(recording_by_source, passes_on_exactly_what_it_was_given) {
  const words program{subject, "", "--", "--last", "[a,b]", "-o", "a b", "++", "--help"};
  for (const auto& prepare : {std::function<void()>(), std::function(inherit_odd_things)}) {
    const auto start = [&prepare] {
      // Stepping through a long environment would be slow.
      clearenv();
      setenv("ODD", "a=b\n", 1);
      if (prepare) prepare();
    };
    words rest = program;
    rest.insert(rest.begin(), {"--all", "--"});
    const ending traced = run(record(rest), "eq", start);
    EXPECT_EQ(traced.status, quit_status);
    EXPECT_EQ(traced.out, run(program, "eq", start).out);
    EXPECT_THAT(traced.out, HasSubstr("|--help|ODD=a=b\n|"));
    EXPECT_EQ(saved().run().command, program);
  }
}

TEST_P(recording_by_source, is_silent_if_asked) {
  const ending ended = run(record({"-q", subject}), "p");
  EXPECT_EQ(ended.out, "pong\n");
  EXPECT_EQ(ended.err, "");
}

}  // namespace
}  // namespace bts::test
