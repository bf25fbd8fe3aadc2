// SPDX-License-Identifier: MIT
#include "process/tracee.hpp"

#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstring>

#include "process/eagerness.hpp"
#include "support/errors.hpp"
#include "support/monotonic.hpp"
#include "support/proc_files.hpp"
#include "x86/system_call.hpp"

namespace bts {
namespace {

constexpr unsigned eager_rounds = 200;  // Of polling for a stop, before sleeping.

// At every stop but a signal's, the kernel makes up information that names the kind of stop.
bool describes_exit_stop(const siginfo_t& info) {
  return info.si_signo == SIGTRAP && info.si_code == (SIGTRAP | PTRACE_EVENT_EXIT << 8);
}

// The si_code of the SIGSTOP that interrupts a thread which was not seized.
constexpr int stand_in_code = -0x4254;

result<void> send_stand_in(pid_t tid) {
  siginfo_t info{.si_signo = SIGSTOP, .si_code = stand_in_code};
  const auto pid = static_cast<pid_t>(proc_status(tid).number("Tgid"));
  if (pid == 0 || syscall(SYS_rt_tgsigqueueinfo, pid, tid, SIGSTOP, &info) == 0) return {};
  if (errno == ESRCH) return {};
  return errno_error("can't interrupt thread " + std::to_string(tid));
}

}  // namespace

bool is_fault(const siginfo_t& info) {
  constexpr signal_set faults = signal_bit(SIGSEGV) | signal_bit(SIGBUS) | signal_bit(SIGILL) |
                                signal_bit(SIGFPE) | signal_bit(SIGTRAP) | signal_bit(SIGSYS);
  constexpr int trap_perf = 6;
  if (info.si_signo == SIGBUS && info.si_code == BUS_MCEERR_AO) return false;
  if (info.si_signo == SIGTRAP && info.si_code == trap_perf) return false;
  return info.si_code > 0 && (faults & signal_bit(info.si_signo));
}

bool dumps_core_by_default(int signal) {
  constexpr signal_set core_signals =
      signal_bit(SIGQUIT) | signal_bit(SIGILL) | signal_bit(SIGTRAP) | signal_bit(SIGABRT) |
      signal_bit(SIGBUS) | signal_bit(SIGFPE) | signal_bit(SIGSEGV) | signal_bit(SIGXCPU) |
      signal_bit(SIGXFSZ) | signal_bit(SIGSYS);
  return signal > 0 && signal < NSIG && (core_signals & signal_bit(signal));
}

stop_kind classify(int wait_status) {
  if (!WIFSTOPPED(wait_status)) return stop_kind::gone;
  switch (wait_status >> 16) {
    case 0:
      return WSTOPSIG(wait_status) == (SIGTRAP | 0x80) ? stop_kind::system_call : stop_kind::signal;
    case PTRACE_EVENT_CLONE:
    case PTRACE_EVENT_FORK:
    case PTRACE_EVENT_VFORK:
      return stop_kind::new_task;
    case PTRACE_EVENT_VFORK_DONE:
      return stop_kind::vfork_done;
    case PTRACE_EVENT_EXEC:
      return stop_kind::exec;
    case PTRACE_EVENT_EXIT:
      return stop_kind::exiting;
    default:
      return WSTOPSIG(wait_status) == SIGTRAP ? stop_kind::interrupt : stop_kind::group_stop;
  }
}

unsigned long trace_options(bool kill_with_tracer) {
  return PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
         PTRACE_O_TRACEVFORKDONE | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT |
         (kill_with_tracer ? PTRACE_O_EXITKILL : 0);
}

int wait_status_of(const siginfo_t& info) {
  switch (info.si_code) {
    case CLD_EXITED:
      return W_EXITCODE(info.si_status, 0);
    case CLD_KILLED:
      return info.si_status;
    case CLD_DUMPED:
      return info.si_status | WCOREFLAG;
    default:
      return W_STOPCODE(info.si_status);
  }
}

std::optional<int> tracee::pending_status() const {
  siginfo_t info{};
  waitid(P_PID, tid_, &info, WEXITED | WNOWAIT | WNOHANG | __WALL);
  return info.si_pid != 0 ? std::optional(wait_status_of(info)) : std::nullopt;
}

// Most stops are microseconds away. A blocking wait would hang on a dead leader that has other
// threads, so such a leader is polled to the end.
std::optional<int> tracee::peek() const {
  for (unsigned round = 0; round < eager_rounds; ++round) {
    if (const auto status = pending_status()) return status;
    if (!yield_unless_crowded()) break;
  }
  const bool is_leader = tgkill(tid_, tid_, 0) == 0 || errno != ESRCH;
  const bool can_block = !is_leader || thread_count(tid_) == 1;
  for (unsigned round = 0;; ++round) {
    const bool dead = !can_block && round > 0 && is_zombie(tid_);
    siginfo_t info{};
    if (waitid(P_PID, tid_, &info, WEXITED | WNOWAIT | __WALL | (can_block ? 0 : WNOHANG)) < 0) {
      if (errno == EINTR) continue;
      return std::nullopt;
    }
    if (info.si_pid != 0) return wait_status_of(info);
    if (dead) return std::nullopt;
    usleep(std::min(round + 20, 2000U));
  }
}

bool tracee::stops_by(std::uint64_t deadline_ns) const {
  for (unsigned round = 0; !pending_status(); ++round) {
    if (monotonic_ns() >= deadline_ns) return false;
    if (round >= eager_rounds || !yield_unless_crowded()) usleep(20);
  }
  return true;
}

std::optional<int> tracee::reap() const {
  if (is_borrowed_) {
    siginfo_t info{};
    waitid(P_PID, tid_, &info, WSTOPPED | WNOHANG | __WALL);
    return info.si_pid != 0 ? std::optional(wait_status_of(info)) : std::nullopt;
  }
  int status = 0;
  if (waitpid(tid_, &status, __WALL | WNOHANG) != tid_) return std::nullopt;
  return status;
}

result<long> tracee::request(int number, std::uint64_t address, std::uint64_t data,
                             const char* action) const {
  if (killed_) return 0;
  const long value = syscall(SYS_ptrace, number, tid_, address, data);
  if (value >= 0) return value;
  const int cause = errno;
  if (cause == ESRCH) {
    killed_ = held_;
    return 0;
  }
  return errno_error(std::string("can't ") + action + " thread " + std::to_string(tid_), cause);
}

result<bool> tracee::note_stop(int wait_status) {
  stop_kind kind = classify(wait_status);
  const bool keeps_registers = kind == stop_kind::exiting && held_;
  held_ = true;
  killed_ = false;
  registers seen{};
  siginfo_t info{};
  BTS_TRY(request(PTRACE_GETREGS, 0, &seen, "read the registers of"));
  if (kind == stop_kind::new_task || kind == stop_kind::exiting) {
    BTS_TRY(request(PTRACE_GETEVENTMSG, 0, &event_message_, "read the event of"));
  }
  // This comes last, since it shows whether all the answers were about the stop that was reported.
  if (const auto read = request(PTRACE_GETSIGINFO, 0, &info, "read the signal of"); !read) {
    if (read.error().system_errno != EINVAL) return read.error();
    kind = stop_kind::group_stop;  // Of a thread that was not seized.
  }
  is_at_stop_signal_ = kind == stop_kind::signal && info.si_signo == SIGSTOP;
  if (is_at_stop_signal_ && is_borrowed_ && info.si_code == stand_in_code) {
    kind = stop_kind::interrupt;
  }
  answered_interrupt_ = (kind == stop_kind::interrupt || kind == stop_kind::group_stop) &&
                        std::exchange(awaits_interrupt_, false);
  if (killed_ || describes_exit_stop(info) != (kind == stop_kind::exiting)) {
    held_ = killed_ = false;
    return false;
  }
  last_stop_ = kind;
  regs_in_kernel_ = seen;
  if (!keeps_registers) regs_ = seen;
  if (kind == stop_kind::signal) signal_info_ = info;
  return true;
}

bool tracee::is_at_exit_stop() const {
  siginfo_t info{};
  return ptrace(PTRACE_GETSIGINFO, tid_, 0, &info) == 0 && describes_exit_stop(info);
}

bool tracee::faulted() const {
  return is_fault(signal_info_) && (!came_by_system_call(regs_) || signal_info_.si_signo == SIGSYS);
}

result<void> tracee::set_signal_info(const siginfo_t& info) {
  BTS_TRY(request(PTRACE_SETSIGINFO, 0, &info, "change the signal of"));
  signal_info_ = info;
  return {};
}

result<void> tracee::flush() {
  if (std::memcmp(&regs_, &regs_in_kernel_, sizeof regs_) == 0) return {};
  if (ptrace_can_write(regs_)) {
    BTS_TRY(request(PTRACE_SETREGS, 0, &regs_, "set the registers of"));
  } else {
    using words = std::array<std::uint64_t, sizeof(registers) / sizeof(std::uint64_t)>;
    const auto wanted = std::bit_cast<words>(regs_);
    const auto present = std::bit_cast<words>(regs_in_kernel_);
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      if (wanted[i] == present[i]) continue;
      BTS_TRY(request(PTRACE_POKEUSER, i * sizeof wanted[i], wanted[i], "set a register of"));
    }
  }
  regs_in_kernel_ = regs_;
  return {};
}

result<void> tracee::store_regs(const registers& values) {
  const registers before = std::exchange(regs_, values);
  auto stored = flush();
  BTS_TRY(request(PTRACE_GETREGS, 0, &regs_in_kernel_, "read the registers of"));
  // The kernel stores one register after another, and stops at the first bad one.
  regs_ = stored ? regs_in_kernel_ : before;
  BTS_TRY(flush());
  return stored;
}

result<void> tracee::resume(__ptrace_request request_number, int signal) {
  BTS_TRY(flush());
  BTS_TRY(request(request_number, 0, static_cast<std::uint64_t>(signal), "resume"));
  held_ = killed_;
  stepped_from_ = request_number == PTRACE_SINGLESTEP ? pc() : 0;
  return {};
}

result<void> tracee::interrupt() const {
  awaits_interrupt_ = true;
  const auto asked = request(PTRACE_INTERRUPT, 0, nullptr, "interrupt");
  if (asked) return {};
  return is_borrowed_ && asked.error().system_errno == EIO ? send_stand_in(tid_) : asked.error();
}

bool tracee::withhold_stop_signal() {
  if (!is_borrowed_ || !is_at_stop_signal_) return false;
  if (last_stop_ == stop_kind::signal) withheld_ = signal_info_;
  return true;
}

result<void> tracee::set_options(bool kill_with_tracer) const {
  BTS_TRY(request(PTRACE_SETOPTIONS, 0, trace_options(kill_with_tracer), "set the options of"));
  return {};
}

result<signal_set> tracee::blocked_signals() const {
  signal_set blocked = 0;
  BTS_TRY(request(PTRACE_GETSIGMASK, sizeof blocked, &blocked, "read the signal mask of"));
  return blocked;
}

result<void> tracee::set_blocked_signals(signal_set blocked) const {
  BTS_TRY(request(PTRACE_SETSIGMASK, sizeof blocked, &blocked, "set the signal mask of"));
  return {};
}

bool tracee::stopped_for_blocked_signal() const {
  // The sources' own traps are the common case, and are never blocked.
  if (last_stop_ != stop_kind::signal || !is_fault(signal_info_) ||
      signal_info_.si_code == SI_KERNEL || signal_info_.si_signo == SIGTRAP) {
    return false;
  }
  const auto blocked = blocked_signals();
  return blocked && (*blocked & signal_bit(signal_info_.si_signo));
}

bool tracee::has_undelivered_fault() const {
  std::array<siginfo_t, 16> queued;
  __ptrace_peeksiginfo_args which{0, 0, queued.size()};
  for (;; which.off += queued.size()) {
    const auto count = request(PTRACE_PEEKSIGINFO, reinterpret_cast<std::uint64_t>(&which),
                               queued.data(), "read the signal queue of");
    if (!count) return false;
    for (long i = 0; i < *count; ++i) {
      if (!is_fault(queued[i])) continue;
      const auto blocked = blocked_signals();
      if (blocked && !(*blocked & signal_bit(queued[i].si_signo))) return true;
    }
    if (*count < which.nr) return false;
  }
}

}  // namespace bts
