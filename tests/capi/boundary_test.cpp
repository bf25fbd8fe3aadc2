// SPDX-License-Identifier: MIT
// Exceptions and signals at the C interface.
#include <sys/syscall.h>
#include <sys/time.h>

#include <csignal>
#include <stdexcept>

#include "capi/support.hpp"
#include "file/scratch_folder.hpp"

namespace bts::capi_test {
namespace {

TEST(c_boundary, turns_any_exception_into_an_error) {
  bts_file* file = nullptr;
  ASSERT_TRUE(succeeds(bts_file_open(BTS_SOURCE_DIR "/tests/file/sample-v1.bts", &file)));
  const auto visit = [file](bts_thread_visitor* visitor) {
    return bts_trace_threads(bts_file_trace(file), visitor, nullptr);
  };
  EXPECT_EQ(failure_of(visit([](auto*, void*) -> bool { throw std::bad_alloc(); })),
            BTS_ERROR_NO_MEMORY);
  EXPECT_EQ(failure_of(visit([](auto*, void*) -> bool { throw 1; })), BTS_ERROR_SYSTEM);
  EXPECT_THAT(
      succeeds(visit([](auto*, void*) -> bool { throw std::length_error("too long"); })).message(),
      testing::HasSubstr("too long"));
  bts_file_free(file);
}

volatile std::sig_atomic_t alarm_rang = 0;

TEST(c_boundary, a_signal_handler_interrupts_wait_once) {
  const char* const arguments[] = {"sleep", "600", nullptr};
  bts_session* session = nullptr;
  ASSERT_TRUE(succeeds(bts_session_launch(arguments, nullptr, nullptr, &session)));
  ASSERT_TRUE(succeeds(bts_session_resume_all(session)));
  struct sigaction action{};
  action.sa_handler = [](int) { alarm_rang = 1; };
  sigaction(SIGALRM, &action, nullptr);
  const itimerval often{{0, 20'000}, {0, 20'000}};
  setitimer(ITIMER_REAL, &often, nullptr);

  // Once the program sleeps, nothing but the signal can end a wait.
  const std::string call = "/proc/" + std::to_string(bts_session_pid(session)) + "/syscall";
  for (int interruptions = 0; interruptions < 3;) {
    const bool sleeps = test::contents_of(call).starts_with(std::to_string(SYS_clock_nanosleep));
    alarm_rang = 0;
    bts_stop stop{.size = sizeof stop};
    ASSERT_TRUE(succeeds(bts_session_wait_once(session, &stop)));
    ASSERT_EQ(stop.reason, BTS_STOP_NONE);
    interruptions += sleeps && alarm_rang != 0;
  }
  const itimerval none{};
  setitimer(ITIMER_REAL, &none, nullptr);
  bts_session_free(session);
}

}  // namespace
}  // namespace bts::capi_test
