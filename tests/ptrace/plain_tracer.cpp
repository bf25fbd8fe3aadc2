// SPDX-License-Identifier: MIT
#include "ptrace/plain_tracer.hpp"

#include <unistd.h>

#include <map>
#include <stdexcept>

#include "sources/harness.hpp"
#include "sources/module/request.hpp"
#include "support/errors.hpp"
#include "support/proc_files.hpp"

namespace bts::testing {
namespace {

constexpr int room_signal = SIGUSR1;

long must_answer(long answer, const char* request) {
  if (answer >= 0) return answer;
  throw std::runtime_error(errno_error(request, static_cast<int>(-answer)).text());
}

// Follows the threads of one run.
class follower {
 public:
  follower(const tracer_style& style, recording wanted) : style_(style), wanted_(wanted) {}

  followed_run run(pid_t first) {
    first_ = first;
    born_.push_back(first);
    begin({first});
    int status = 0;
    for (pid_t tid = 0; (tid = bts_waitpid(-1, &status, __WALL)) > 0;) serve({tid}, status);
    for (const pid_t tid : born_) result_.threads.push_back(std::move(seen_[tid]));
    return std::move(result_);
  }

 private:
  void begin(traced_id thread) {
    seen_[thread.tid];
    const bool wants_all = wanted_ == recording::every_branch;
    const ptrace_bts_config config{
        4096 * sizeof(ptrace_bts_record),
        PTRACE_BTS_O_ALLOC | PTRACE_BTS_O_TRACE | (wants_all ? PTRACE_BTS_O_SIGNAL : 0U),
        room_signal};
    if (wanted_ != recording::none) {
      const long answer = thread.ask(PTRACE_BTS_CONFIG, &config, sizeof config);
      if (answer != -ESRCH) must_answer(answer, "CONFIG");
    }
    thread.ask(style_.request);
  }

  // Any request can fail here, since a thread may be killed by another at any time.
  void serve(traced_id thread, int status) {
    if (!WIFSTOPPED(status)) {
      if (thread.tid == first_) result_.status = status;
      return seen_[thread.tid].stops.push_back("end " + hex(status));
    }
    if (!seen_.contains(thread.tid)) return begin(thread);
    followed_thread& seen = seen_[thread.tid];
    if (wanted_ != recording::none) {
      for (const record& made : thread.drain()) seen.records.push_back(made);
    }
    siginfo_t info{};
    user_regs_struct regs{};
    unsigned long message = 0;
    const bool has_info = thread.ask(PTRACE_GETSIGINFO, nullptr, &info) == 0;
    thread.ask(PTRACE_GETREGS, nullptr, &regs);
    thread.ask(PTRACE_GETEVENTMSG, nullptr, &message);
    if (info.si_code != PTRACE_BTS_SI_CODE) {
      seen.stops.push_back("stop " + hex(status) + " code " + hex(info.si_code) + " at " +
                           hex(regs.rip) + " sp " + hex(regs.rsp) + " gs " + hex(regs.gs_base));
    }
    const int event = status >> 16;
    const int signal = WSTOPSIG(status);
    seen.exit_stops += event == PTRACE_EVENT_EXIT;
    if (event >= PTRACE_EVENT_FORK && event <= PTRACE_EVENT_CLONE) {
      born_.push_back(static_cast<pid_t>(message));
    }
    if (event == PTRACE_EVENT_STOP && signal != SIGTRAP) {
      thread.ask(PTRACE_LISTEN);
      return;
    }
    // System call stops, steps, and what exec sends to a thread that was not seized.
    const bool is_ours =
        (signal & 0x7f) == SIGTRAP &&
        ((info.si_code & 0x7f) == SIGTRAP || (info.si_code == SI_USER && regs.orig_rax == 59));
    const bool passes = event == 0 && has_info && !is_ours;
    thread.ask(style_.request, nullptr, passes ? long{signal} : 0);
  }

  const tracer_style& style_;
  recording wanted_;
  pid_t first_ = 0;
  std::map<pid_t, followed_thread> seen_;
  std::vector<pid_t> born_;
  followed_run result_;
};

}  // namespace

void traced_id::start_ring(std::uint32_t records, std::uint32_t more_flags) const {
  const ptrace_bts_config config{records * std::uint32_t{sizeof(ptrace_bts_record)},
                                 PTRACE_BTS_O_ALLOC | PTRACE_BTS_O_TRACE | more_flags, room_signal};
  must_answer(ask(PTRACE_BTS_CONFIG, &config, sizeof config), "CONFIG");
}

void traced_id::resume(long signal, int request) const {
  must_answer(ask(request, nullptr, signal), "resuming");
}

int traced_id::wait() const {
  int status = 0;
  if (bts_waitpid(tid, &status, __WALL) != tid) must_answer(-errno, "waiting");
  return status;
}

int traced_id::run(long signal, int request) const {
  resume(signal, request);
  return wait();
}

user_regs_struct traced_id::regs() const {
  user_regs_struct values{};
  must_answer(ask(PTRACE_GETREGS, nullptr, &values), "GETREGS");
  return values;
}

void traced_id::set_regs(const user_regs_struct& values) const {
  must_answer(ask(PTRACE_SETREGS, nullptr, &values), "SETREGS");
}

siginfo_t traced_id::signal_info() const {
  siginfo_t info{};
  must_answer(ask(PTRACE_GETSIGINFO, nullptr, &info), "GETSIGINFO");
  return info;
}

std::vector<record> traced_id::drain() const {
  std::vector<ptrace_bts_record> raw(std::max(ask(PTRACE_BTS_SIZE), 0L));
  raw.resize(std::max(ask(PTRACE_BTS_DRAIN, raw.data(), raw.size() * sizeof raw[0]), 0L));
  std::vector<record> records;
  records.reserve(raw.size());
  for (const ptrace_bts_record& one : raw) records.push_back(from_kernel(one));
  return without_details(std::move(records));
}

bool traced_id::has_code_cache() const {
  return must(read_whole_file(proc_path(tid, "maps"))).find("memfd:btstrace") != std::string::npos;
}

traced_child::traced_child(const std::function<void()>& body, bool seizes, long options)
    : traced_id{fork()} {
  if (tid == 0) {
    if (!seizes) bts_ptrace(PTRACE_TRACEME, 0, nullptr, nullptr);
    while (seizes && proc_status(getpid()).number("TracerPid") == 0) usleep(100);
    asm volatile("int3");
    body();
    _exit(0);
  }
  if (seizes) must_answer(ask(PTRACE_SEIZE, nullptr, options), "SEIZE");
  if (wait() != W_STOPCODE(SIGTRAP)) throw std::runtime_error("the child did not start");
  if (!seizes && options != 0) must_answer(ask(PTRACE_SETOPTIONS, nullptr, options), "SETOPTIONS");
}

traced_child::~traced_child() {
  siginfo_t info{};
  if (bts_waitid(P_PID, tid, &info, WEXITED | WNOWAIT | WNOHANG) < 0) return;
  kill(tid, SIGKILL);
  int status = 0;
  for (pid_t stopped = 0; (stopped = bts_waitpid(-1, &status, __WALL | __WNOTHREAD)) > 0;) {
    if (WIFSTOPPED(status)) traced_id{stopped}.ask(PTRACE_CONT);
    if (!WIFSTOPPED(status) && stopped == tid) break;
  }
}

followed_run follow(const std::vector<std::string>& arguments, const tracer_style& style,
                    recording wanted) {
  const auto execute = [&] {
    std::vector<char*> words;
    words.reserve(arguments.size() + 1);
    for (const std::string& word : arguments) words.push_back(const_cast<char*>(word.c_str()));
    words.push_back(nullptr);
    fix_addresses();
    execv(words[0], words.data());
  };
  // A thread that was seized stops at an exec only if the tracer asks for that.
  const traced_child child(execute, style.seizes,
                           style.options | (style.seizes ? PTRACE_O_TRACEEXEC : 0));
  child.run();
  return follower(style, wanted).run(child.tid);
}

std::vector<record> without_details(std::vector<record> records) {
  for (record& made : records) {
    if (made.is_branch()) made = branch{made.from(), made.to()};
    if (made.as_gap()) made = gap{};
  }
  return records;
}

}  // namespace bts::testing
