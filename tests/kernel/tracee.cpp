// SPDX-License-Identifier: MIT
#include "tracee.hpp"

#include <grp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <sstream>

#include <gtest/gtest.h>

extern "C" const char calls_call[], calls_return[], calls_loop[];

namespace bts::kernel_test {

static_assert(sizeof(entry) == record_size);

std::ostream& operator<<(std::ostream& out, const entry& record) {
  return out << record.qualifier << std::hex << ":0x" << record.first << ">0x" << record.second
             << std::dec;
}

tracee::tracee(const std::function<void()>& body) : pid_(fork()) {
  if (pid_ == 0) {
    ptrace(PTRACE_TRACEME, 0, nullptr, nullptr);
    body();
    _exit(0);
  }
  EXPECT_EQ(wait(), SIGTRAP);
}

tracee::~tracee() {
  if (reaped_ || pid_ < 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

long tracee::request(long number, const void* address, std::uint64_t data) const {
  const long result = syscall(SYS_ptrace, number, pid_, address, data);
  return result < 0 ? -errno : result;
}

long tracee::configure(std::uint32_t flags, std::uint32_t records) const {
  const ptrace_bts_config config{records * record_size, flags, full_signal, 0};
  return request(PTRACE_BTS_CONFIG, &config, sizeof config);
}

void tracee::start(std::uint32_t flags, std::uint32_t records) const {
  EXPECT_EQ(configure(flags | alloc, records), 16);
}

void tracee::resume(int signal, long how) const {
  EXPECT_EQ(request(how, nullptr, signal), 0);
}

ptrace_bts_config tracee::status() const {
  ptrace_bts_config config{};
  EXPECT_EQ(request(PTRACE_BTS_STATUS, &config, sizeof config), 16);
  return config;
}

ptrace_bts_read tracee::totals() const {
  ptrace_bts_read read{};
  EXPECT_EQ(request(PTRACE_BTS_READ, &read, sizeof read), 0);
  return read;
}

entry tracee::get(std::uint64_t index) const {
  entry record;
  EXPECT_EQ(request(PTRACE_BTS_GET, &record, index), 24);
  return record;
}

user_regs_struct tracee::registers() const {
  user_regs_struct values{};
  EXPECT_EQ(request(PTRACE_GETREGS, nullptr, address_of(&values)), 0);
  return values;
}

siginfo_t tracee::signal_info() const {
  siginfo_t info{};
  EXPECT_EQ(request(PTRACE_GETSIGINFO, nullptr, address_of(&info)), 0);
  return info;
}

entries tracee::drain() const {
  entries records(std::max(request(PTRACE_BTS_SIZE), 0L));
  EXPECT_EQ(request(PTRACE_BTS_DRAIN, records.data(), records.size() * record_size),
            static_cast<long>(records.size()));
  return records;
}

int tracee::wait() {
  int status = 0;
  EXPECT_EQ(waitpid(pid_, &status, 0), pid_);
  if (WIFSTOPPED(status)) return WSTOPSIG(status);
  reaped_ = true;
  return WIFEXITED(status) ? exited(WEXITSTATUS(status)) : killed(WTERMSIG(status));
}

int tracee::run(int signal, long how) {
  resume(signal, how);
  return wait();
}

void in_child(const std::function<void()>& body) {
  fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    body();
    fflush(nullptr);
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

void become_user(std::uint64_t limit) {
  constexpr uid_t nobody = 65534;
  const rlimit locked{limit, limit};
  ASSERT_EQ(setrlimit(RLIMIT_MEMLOCK, &locked), 0);
  ASSERT_EQ(setgid(nobody), 0);
  ASSERT_EQ(setuid(nobody), 0);
  prctl(PR_SET_DUMPABLE, 1);
}

std::string read_file(const std::string& path) {
  std::ifstream file(path);
  EXPECT_TRUE(file) << path;
  std::ostringstream text;
  text << file.rdbuf();
  return text.str();
}

void write_file(const std::string& path, const std::string& text) {
  EXPECT_TRUE(std::ofstream(path) << text << std::flush) << path;
}

bool module_becomes_idle() {
  // Under the shim, the rings are in this process.
  if (getenv("BTS_TEST_WITHOUT_MODULE") != nullptr) {
    return read_file("/proc/self/maps").find("memfd:ptrace_bts") == std::string::npos;
  }
  for (int attempt = 0; attempt < 3000; ++attempt) {
    if (read_file("/sys/module/ptrace_bts/refcnt") == "0\n" &&
        read_file("/proc/vmallocinfo").find("[ptrace_bts]") == std::string::npos) {
      return true;
    }
    usleep(10'000);
  }
  return false;
}

entries calls_trace(std::uint64_t count) {
  entries records;
  for (std::uint64_t call = 1; call <= count; ++call) {
    records.push_back({PTRACE_BTS_BRANCH, address_of(calls_call), address_of(calls_return)});
    records.push_back({PTRACE_BTS_BRANCH, address_of(calls_return), address_of(calls_loop)});
    if (call == count) break;
    records.push_back({PTRACE_BTS_BRANCH, address_of(calls_loop), address_of(calls_call)});
  }
  return records;
}

}  // namespace bts::kernel_test
