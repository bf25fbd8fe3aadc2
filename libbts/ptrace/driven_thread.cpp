// SPDX-License-Identifier: MIT
#include "ptrace/driven_thread.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <vector>

#include "ptrace/tracer_options.hpp"
#include "support/monotonic.hpp"
#include "x86/instruction.hpp"

namespace bts::emulation {
namespace {

// The other ways to resume a thread skip system calls or instructions behind the recorder's back.
bool can_record_under(long request) {
  return request == PTRACE_CONT || request == PTRACE_SYSCALL || request == PTRACE_SINGLESTEP;
}

bool is_call_stop(int wait_status) {
  return wait_status == W_STOPCODE(system_call_trap);
}

// A step just before or after a popf makes the kernel take its own trap flag for the program's, and
// save it in a signal's frame.
bool is_near_load_of_flags(const traced_thread& thread) {
  const auto loads_flags = [&](std::uint64_t address) {
    std::array<std::uint8_t, max_instruction_length> buffer;
    instruction found{};
    return address != 0 &&
           decode(thread.space->memory.read(address, buffer), address, thread.task.is_32_bit(),
                  found) &&
           found.loads_flags();
  };
  return loads_flags(thread.task.pc()) || loads_flags(thread.task.stepped_from());
}

}  // namespace

driven_thread::driven_thread(std::unique_ptr<ring_feed> feed, pid_t tid, driving_context& context)
    : traced_thread(tracee(tid), feed->options()),
      feed_(std::move(feed)),
      context_(context),
      tracer_(gettid()) {}

driven_thread::driven_thread(pid_t tid, std::shared_ptr<traced_process> member_of,
                             driving_context& context)
    : driven_thread(std::make_unique<ring_feed>(tid), tid, context) {
  task.borrow();
  process = std::move(member_of);
  info = {.pid = process->pid, .tid = tid};
}

driven_thread::~driven_thread() {
  leave_recording();
}

bool driven_thread::is_translatable() {
  if (!reload()) return false;
  policy = syscall_policy::inspect(task);
  return static_cast<bool>(check_translatable(*this));
}

// The tracer's requests.

bool driven_thread::reload() {
  const auto present = read_present_stop(task.tid());
  if (!present) return false;
  stop_ = *present;
  options_in_force_ = tracer_options_ = tracer_options(task.tid());
  const auto noted = task.note_stop(stop_.wait_status);
  return noted && *noted;
}

int driven_thread::signal_to_deliver(const ptrace_call& call) const {
  const auto signal = static_cast<int>(call.data);
  const bool is_made_up =
      shown_ == shown::group_stop || (shown_ == shown::full_ring && signal == shown_signal_);
  return is_made_up ? 0 : signal;
}

long driven_thread::resume(const ptrace_call& call) {
  if (!reload()) return -ESRCH;
  if (call.request == PTRACE_LISTEN) {
    if (const auto listening = task.resume(PTRACE_LISTEN); !listening) return -EIO;
    report_.reset();
    phase_ = phase::unobserved;
    return 0;
  }
  if (call.data >= NSIG) return -EIO;
  const int signal = signal_to_deliver(call);
  request_ = call.request;
  shown_ = shown::as_it_is;
  report_.reset();

  const bool is_exiting = task.last_stop() == stop_kind::exiting;
  if (is_exiting || !can_record_under(request_) || !start_recording()) {
    if (!is_exiting) feed_->add_gap(PTRACE_BTS_GAP_UNOBSERVED, task.pc());
    return run_unobserved(request_, signal);
  }
  phase_ = phase::held;
  feed_->note_paused(false);
  settle(go(signal));
  // The kernel has seen no new stop that it would announce.
  if (report_) kill(getpid(), SIGCHLD);
  return 0;
}

long driven_thread::detach(const ptrace_call& call) {
  if (!reload()) return -ESRCH;
  if (call.data >= NSIG) return -EIO;
  const int signal = signal_to_deliver(call);
  stop_recording();
  // Injected calls would cost the thread the signal or the call that it has in hand.
  if (signal == 0 && !stop_.is_in_call && !task.is_32_bit()) withdraw();
  end(PTRACE_BTS_DETACHED);
  return kernel_ptrace({PTRACE_DETACH, task.tid(), 0, static_cast<std::uint64_t>(signal)});
}

// If no other thread needs the code cache, takes it out of the process.
void driven_thread::withdraw() {
  if (!context_.spaces.join(*this, false)) return;
  use_options(tracer_options_ | PTRACE_O_TRACESYSGOOD);
  if (space->threads.size() == 1) {
    (void)restore_ignored_signals();
    if (space->extension) space->extension->withdraw(*this);
  }
  // Any call uses up an interrupt that is still pending, which as a SIGSTOP would stop the program.
  if (task.awaits_interrupt()) {
    if (const auto calls = inject()) (void)(*calls)->call("getpid", SYS_getpid, {});
  }
  if (task.take_withheld_signal()) tgkill(info.pid, info.tid, SIGSTOP);
  space_pool::leave(*this);
  context_.spaces.sweep();
}

void driven_thread::free_ring() {
  stop_recording();
  feed_->end(PTRACE_BTS_DETACHED);
  if (shown_ == shown::full_ring) report_.reset();
}

void driven_thread::end(std::uint64_t status) {
  feed_->note_paused(true);
  leave_recording();
  feed_->end(status);
}

void driven_thread::abandon() {
  is_abandoned_ = true;
  if (phase_ > phase::held && phase_ != phase::in_call && phase_ != phase::unobserved &&
      task.interrupt()) {
    wait_until_halted();
  }
  serve_if_held();
  if (!is_paused() || (tracer_options(task.tid()) & PTRACE_O_EXITKILL)) return;
  // As in the kernel, a signal that the tracer has never seen is delivered.
  const bool has_signal = report_ && reload() && task.last_stop() == stop_kind::signal &&
                          !is_handler_entry(task.signal_info());
  detach({.data = has_signal ? static_cast<std::uint64_t>(report_->info.si_status) : 0});
}

// Recorders.

bool driven_thread::start_recording() {
  if (feed_->recording() != nullptr && feed_->has_outgrown_recorder()) stop_recording();
  if (feed_->recording() != nullptr) return true;
  if (!feed_->wants_records() || !context_.spaces.join(*this, true)) return false;
  if (std::exchange(has_run_unobserved_, false)) {
    policy = syscall_policy::inspect(task);
    const proc_status status(task.tid());
    process->ignored |= status.number("SigIgn", 16) & tracer_signals;
    process->ignored &= ~status.number("SigCgt", 16);
  }
  slots_.note_changed();
  feed_->start_recorder(*this);
  return true;
}

void driven_thread::stop_recording() {
  if (feed_->recording() == nullptr) return;
  if (reload()) {
    feed_->recording()->before_diversion();
    (void)task.flush();
    shield.release(info.pid, info.tid);
  }
  leave_recording();
}

void driven_thread::leave_recording() {
  if (process->keeps_others_native == this) process->keeps_others_native = nullptr;
  feed_->stop_recorder();
  space_pool::leave(*this);
}

long driven_thread::run_unobserved(long request, int signal) {
  (void)shield.reveal(task);
  (void)task.flush();
  stop_recording();
  calls_.forget();
  use_options(tracer_options_);
  has_run_unobserved_ = true;
  phase_ = phase::unobserved;
  return kernel_ptrace({request, task.tid(), 0, static_cast<std::uint64_t>(signal)});
}

void driven_thread::use_options(std::uint32_t wanted) {
  if (std::exchange(options_in_force_, wanted) == wanted) return;
  kernel_ptrace({PTRACE_SETOPTIONS, task.tid(), 0, wanted});
}

// Exec.

bool driven_thread::may_execute() const {
  return phase_ == phase::unobserved || calls_.may_execute();
}

void driven_thread::renumber(pid_t tid) {
  if (space) space->memory.remove_thread(task);
  task.renumber(tid);
  feed_->renumber(tid);
  info.tid = tid;
}

bool driven_thread::was_replaced(int wait_status) const {
  if (info.tid != info.pid) return false;
  if (event_of(wait_status) != PTRACE_EVENT_EXEC) {
    return space && !calls_.may_execute() && !space->memory.is_in_use();
  }
  // If the id has changed hands, the kernel refuses this until the stop has been reaped.
  unsigned long former = 0;
  kernel_ptrace({PTRACE_GETEVENTMSG, info.tid, 0, as_word(&former)});
  return static_cast<pid_t>(former) != info.tid;
}

void driven_thread::enter_new_program() {
  calls_.forget();
  policy.set_dispatching(false);
  leave_recording();
  context_.spaces.forget(info.pid);
  start_recording();
}

// Stops.

void driven_thread::serve(const child_report& stop) {
  if (phase_ == phase::paused || phase_ == phase::unobserved) {
    reaped_ = stop;
    shown_ = shown::as_it_is;
    options_in_force_ = tracer_options_;
    return pause(stop.status());
  }
  if (examine(stop)) settle(decide());
}

// While a sibling takes a signal that dumps core, the thread may get to its exit stop at any
// moment, and resuming it would pass that by.
void driven_thread::serve_if_held() {
  if (phase_ == phase::held && process->dumping_thread == nullptr) settle(decide());
}

// Shows the stop to the recorder, and leaves the thread held. False if it is on its way to another.
bool driven_thread::examine(const child_report& stop) {
  reaped_ = stop;
  int status = stop.status();
  // Within a call the options are the tracer's, so the stop on the way out may be unmarked.
  if (phase_ == phase::in_call && request_ != PTRACE_SINGLESTEP && status == W_STOPCODE(SIGTRAP)) {
    status = W_STOPCODE(system_call_trap);
  }
  const bool enters = is_call_stop(status) && phase_ != phase::in_call;
  stop_ = {status, enters, enters || is_event_in_call(status)};
  const auto noted = task.note_stop(status);
  if (!noted || !*noted || lets_fault_through()) return false;

  const auto owner = feed_->recording()->stopped();
  owner_ = owner ? *owner : stop_owner::program;
  calls_.leave_unfollowed(*feed_->recording());
  came_from_ = std::exchange(phase_, phase::held);
  if (process->dumping_thread == this && task.last_stop() != stop_kind::exiting) {
    process->dumping_thread = nullptr;  // It has survived after all.
    context_.has_held_threads = true;
  }
  const std::uint64_t rewound = resumed_at_ - system_call_code.size();
  // It has come out of the kernel at some other place than we had made sure of.
  if (came_from_ == phase::restarting && task.pc() != resumed_at_ && task.pc() != rewound) {
    feed_->add_gap(PTRACE_BTS_GAP_UNOBSERVED, resumed_at_);
  }
  feed_->keep_up();
  return true;
}

// An interrupt or a group stop can overtake a trap that the recorder has raised, and so can a
// blocked signal that looks like a fault. The recorder must have its trap first.
bool driven_thread::lets_fault_through() {
  if (phase_ != phase::instructions || stop_.is_in_call) return false;
  if (task.stopped_for_blocked_signal()) {
    return static_cast<bool>(task.resume(PTRACE_SYSCALL, task.signal_info().si_signo));
  }
  const stop_kind kind = task.last_stop();
  if ((kind != stop_kind::interrupt && kind != stop_kind::group_stop) ||
      !task.has_undelivered_fault()) {
    return false;
  }
  if (event_of(stop_.wait_status) == PTRACE_EVENT_STOP) {
    interrupt_wanted_ |= kind == stop_kind::group_stop || !task.answered_interrupt();
  } else if (kind == stop_kind::group_stop) {
    owed_group_stop_ = WSTOPSIG(stop_.wait_status);
  }
  return static_cast<bool>(task.resume(PTRACE_SYSCALL));
}

result<void> driven_thread::decide() {
  const stop_kind kind = task.last_stop();
  const bool has_left_call = came_from_ == phase::in_call && !stop_.is_in_call;
  if (kind == stop_kind::exec ||
      (has_left_call && calls_.may_execute() && syscall_result(task.regs(), false) == 0)) {
    enter_new_program();
  } else if (has_left_call) {
    calls_.leave(*feed_->recording());
  }

  bool is_the_tracers = true;
  if (kind == stop_kind::signal) return decide_on_signal();
  if (kind == stop_kind::system_call) {
    is_the_tracers = request_ == PTRACE_SYSCALL;
  } else if (kind == stop_kind::interrupt && !stop_.is_in_call) {
    is_the_tracers = event_of(stop_.wait_status) == PTRACE_EVENT_STOP &&
                     (interrupt_wanted_ || !task.answered_interrupt());
    if (!is_the_tracers && failed_by_being_woken(task.regs())) {
      restart_unless_handled(task.edit_regs());
    }
  }
  if (!is_the_tracers) return go();
  const bool is_marked = tracer_options_ & PTRACE_O_TRACESYSGOOD;
  if (kind == stop_kind::system_call && !is_marked) {
    unmark_system_call_stop(task.tid());
    stop_.wait_status = W_STOPCODE(SIGTRAP);
  }
  pause(stop_.wait_status);
  return {};
}

result<void> driven_thread::decide_on_signal() {
  const siginfo_t& signal = task.signal_info();
  const signal_set bit = signal_bit(signal.si_signo);
  const bool is_step =
      signal.si_signo == SIGTRAP && (signal.si_code == TRAP_TRACE || signal.si_code == TRAP_BRKPT);
  if (came_from_ == phase::taking_signal && (is_step || is_handler_entry(signal))) {
    // The signal has done nothing after all, so an instruction has run in its place.
    if (signal.si_code == TRAP_TRACE) feed_->add_gap(PTRACE_BTS_GAP_UNOBSERVED, resumed_at_);
    owner_ = stop_owner::stepped;
  }
  if (owner_ == stop_owner::source) return go();
  if (owner_ != stop_owner::program) {
    if (request_ != PTRACE_SINGLESTEP && !slots_.show_only_watchpoint()) return go();
  } else if (task.faulted()) {
    shield.note_forced(bit);
    process->ignored &= ~bit;
    if (signal.si_signo == SIGTRAP && signal.si_code == TRAP_HWBKPT) {
      siginfo_t placed = signal;
      placed.si_addr = reinterpret_cast<void*>(task.pc());
      BTS_TRY(task.set_signal_info(placed));
    }
  } else {
    BTS_TRY(shield.recognise(task));
    if (shield.hidden() & bit) {
      shield.hold(signal);
      if (failed_by_being_woken(task.regs())) restart_unless_handled(task.edit_regs());
      return go();
    }
  }
  pause(stop_.wait_status);
  return {};
}

void driven_thread::pause(int wait_status) {
  (void)shield.reveal(task);
  (void)task.flush();
  use_options(tracer_options_);
  phase_ = phase::paused;
  interrupt_wanted_ = false;
  owed_group_stop_ = 0;
  feed_->note_paused(true);
  report_ = reaped_;
  report_->info.si_signo = SIGCHLD;
  report_->info.si_code = CLD_TRAPPED;
  report_->info.si_pid = task.tid();
  report_->info.si_status = wait_status >> 8;
}

void driven_thread::pause_for_room() {
  shown_ = shown::full_ring;
  shown_signal_ = feed_->signal();
  (void)task.set_signal_info({.si_signo = shown_signal_, .si_code = PTRACE_BTS_SI_CODE});
  pause(W_STOPCODE(shown_signal_));
  feed_->note_stop_taken();
}

// Going on.

void driven_thread::settle(const result<void>& outcome) {
  // This leaves the thread's own signal information with it, to be recognised when it comes again.
  if (const auto withheld = task.take_withheld_signal()) {
    shield.hold(*withheld);
    shield.release(info.pid, info.tid);
  }
  if (outcome) return;
  if (task.was_killed()) {
    phase_ = phase::instructions;
    return;
  }
  feed_->add_gap(PTRACE_BTS_GAP_UNOBSERVED, task.pc());
  run_unobserved(request_, 0);
}

// Whatever the kernel has in hand for the thread comes first. Only then does it run instructions.
result<void> driven_thread::go(int signal) {
  if (is_abandoned_ || (owed_group_stop_ != 0 && !stop_.is_in_call)) {
    shown_ = shown::group_stop;
    pause(W_STOPCODE(owed_group_stop_));
    return {};
  }
  if (feed_->recording() == nullptr) return error{error_code::unsupported, "it can't be read"};
  // Any stop uses up an interrupt, ours too.
  if (interrupt_wanted_) kernel_ptrace({PTRACE_INTERRUPT, task.tid()});
  if (stop_.is_in_call) {
    if (stop_.enters_call) calls_.enter();
    return run_in_kernel(phase::in_call, signal);
  }
  const bool left_call = task.last_stop() == stop_kind::system_call;
  if (signal != 0 && left_call) tgkill(info.pid, info.tid, signal);
  if (signal != 0 && task.last_stop() == stop_kind::signal &&
      !is_handler_entry(task.signal_info())) {
    return deliver(signal);
  }
  // Only the kernel's signal loop restarts a call. And a bad signal frame makes sigreturn fault,
  // which the recorder must not take for its own doing.
  if (will_restart(task.regs()) || (left_call && task.has_undelivered_fault())) {
    return run_in_kernel(phase::restarting);
  }
  // A call such as epoll_pwait has a mask of its own until the signal that ended it is delivered.
  if (left_call && syscall_result(task.regs(), task.is_32_bit()) == -EINTR &&
      has_signal_due(task.tid())) {
    return run_in_kernel(phase::taking_signal);
  }
  return run_instructions();
}

// recorder::deliver() would spare a stop, but by changing the handler for threads with no ring too.
result<void> driven_thread::deliver(int signal) {
  BTS_TRY(shield.reveal(task));
  const signal_outcome outcome = predict_outcome(task.tid(), signal, process->ignored);
  if (outcome == signal_outcome::stays_pending) tgkill(info.pid, info.tid, signal);
  if (outcome == signal_outcome::stays_pending || outcome == signal_outcome::ignored) return go();
  feed_->recording()->before_diversion();
  // A core file is to show every thread in the program's own code.
  if (outcome == signal_outcome::dumps_core) {
    keep_others_native();
    process->dumping_thread = this;
  }
  return run_in_kernel(phase::taking_signal, signal);
}

// A child inherits the options that its creator has during the call, and they decide what exec
// reports. So in a call they are the tracer's.
result<void> driven_thread::run_in_kernel(phase next, int signal) {
  BTS_TRY(shield.reveal(task));
  if (next == phase::in_call) shield.release(info.pid, info.tid);
  use_options(tracer_options_ | (next == phase::in_call ? 0 : PTRACE_O_TRACESYSGOOD));
  bool steps = next == phase::in_call && request_ == PTRACE_SINGLESTEP;
  if (next == phase::taking_signal) {
    steps = request_ == PTRACE_SINGLESTEP || !is_near_load_of_flags(*this);
    if (!steps) BTS_TRY(task.interrupt());
  }
  resumed_at_ = task.pc();
  BTS_TRY(task.resume(steps ? PTRACE_SINGLESTEP : PTRACE_SYSCALL, signal));
  phase_ = next;
  return {};
}

result<void> driven_thread::run_instructions() {
  if (feed_->is_stop_due() && task.last_stop() != stop_kind::group_stop) {
    pause_for_room();
    return {};
  }
  if (process->keeps_others_native == this) process->keeps_others_native = nullptr;
  // A thread can't live on in the code cache with nobody to serve it.
  const bool translates = feed_->flags() & PTRACE_BTS_O_TRACE;
  use_options(tracer_options_ | PTRACE_O_TRACESYSGOOD | (translates ? PTRACE_O_EXITKILL : 0));
  slots_.update();
  stops_at_every_call = request_ == PTRACE_SYSCALL || options.schedule_records ||
                        slots_.is_any_used() || (tracer_options_ & PTRACE_O_TRACESECCOMP);
  const bool steps = request_ == PTRACE_SINGLESTEP || space->breakpoints.contains(task.pc()) ||
                     (translates && feed_->is_short_of_room());
  BTS_TRY(feed_->recording()->run(steps ? run_mode::one_instruction : run_mode::freely));
  phase_ = phase::instructions;
  return {};
}

// Halting.

void driven_thread::halt_others(halting which) {
  std::vector<driven_thread*> interrupted;
  for (traced_thread* member : space->threads) {
    auto* other = static_cast<driven_thread*>(member);
    if (other != this && other->phase_ == phase::instructions && other->task.interrupt()) {
      interrupted.push_back(other);
    }
  }
  const std::uint64_t deadline_ns = monotonic_ns() + interrupt_patience_ns;
  for (driven_thread* other : interrupted) {
    if (is_awaited(other->task, other->feed_->recording(), which, deadline_ns))
      other->wait_until_halted();
  }
  context_.has_held_threads |= !interrupted.empty();
}

void driven_thread::wait_until_halted() {
  while (const auto status = task.peek()) {
    if (!WIFSTOPPED(*status) || was_replaced(*status)) return;
    const child_report stop = reap_stop(task.tid());
    if (stop.tid() != 0 && examine(stop)) break;
  }
  (void)task.flush();
}

}  // namespace bts::emulation
