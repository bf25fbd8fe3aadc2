// SPDX-License-Identifier: MIT
// The `translate` source. A thread runs in the code cache where it can, and is single-stepped
// where it can't; at every stop it is out of the cache.
#include <sys/syscall.h>

#include <tuple>

#include "sources/step/step_recorder.hpp"
#include "sources/time/thread_clock.hpp"
#include "sources/translate/journal_reader.hpp"
#include "sources/translate/recovery.hpp"
#include "sources/translate/sequence_follower.hpp"
#include "sources/translate/space_translation.hpp"
#include "sources/translate/suitability.hpp"
#include "sources/translate/switch_placer.hpp"
#include "sources/translate/time_probe.hpp"
#include "support/errors.hpp"

namespace bts::translate {
namespace {

constexpr int sys_user_dispatch = 2;  // An si_code.
constexpr std::uint64_t arch_shstk_enable = 0x5001;

class translate_recorder final : public recorder {
 public:
  explicit translate_recorder(traced_thread& thread) : thread_(thread), native_(thread) {
    if (switch_watch* watch = native_.switches()) switches_.emplace(thread, *watch, native_.log());
  }
  ~translate_recorder() override {
    if (space_) space_->remove_thread(native_.log());
  }

  result<void> join_space();
  void step_until_exec() { handed_over_ = true; }
  record_log& log() { return native_.log(); }

  result<void> run(run_mode mode) override;
  result<stop_owner> stopped() override;
  bool attend() override;
  void before_diversion() override;
  result<bool> deliver(int signal) override;
  bool is_entering_handler() override;
  bool report_signals() override;
  void paused(bool is_paused) override;
  void call_returned(const system_call& call) override;
  void executed() override;
  std::uint64_t address_after_call(std::uint64_t pc) override;
  void flush() override;
  void finish(bool lost) override;
  thread_counters counters() override { return native_.counters(); }
  bool take_watermark() override { return native_.take_watermark(); }
  sequence_range held() override { return native_.held(); }
  void read(sequence_number first, std::span<record> out) override { native_.read(first, out); }

 private:
  // Why the thread left the cache. It holds only if the next thing to happen is run().
  struct departure {
    stage state = stage::before;
    bool must_step = false;
    bool buffer_was_full = false;
    registers in_cache{};
    offset at{};
  };

  void leave_space();
  void follow_gate(stage state);
  [[nodiscard]] bool can_use_cache() const;
  [[nodiscard]] bool must_see_every_call() const;
  result<void> step_natively();
  result<void> run_in_cache(const departure& left);
  result<void> enter(registers in_cache);
  void fill_control_block();
  result<void> resume_in_cache(const registers& in_cache, int signal);
  stop_owner leave_cache();
  void serve_trap(const recovered& found, std::uint64_t address);

  traced_thread& thread_;
  step_recorder native_;
  std::shared_ptr<space_translation> space_;
  thread_buffer* buffer_ = nullptr;
  journal_reader journal_;
  time_probe probe_;
  std::optional<switch_placer> switches_;
  signal_passage signals_;
  detour_client detours_;
  sequence_follower sequences_{thread_, native_};
  bool was_in_call_ = false;  // At this stop, in one that the gate made.
  bool handed_over_ = false;  // To stepping, until the next exec.
  bool& in_cache_ = thread_.is_in_source_code;
  std::uint64_t entered_version_ = 0;  // Of the cache.
  std::uint64_t own_gs_base_ = 0;
  departure departure_;
};

result<void> translate_recorder::join_space() {
  BTS_TRY(check_suitable(thread_, thread_.space->extension != nullptr));
  auto space = BTS_TRY(space_translation::of(thread_));
  buffer_ = BTS_TRY(space->add_thread(thread_, native_.log()));
  space_ = std::move(space);
  journal_.start(buffer_->journal());
  if (switches_) buffer_->expand_with(*switches_);
  return {};
}

std::uint64_t translate_recorder::address_after_call(std::uint64_t pc) {
  const bool is_in_gate = in_cache_ && space_->memory().range().contains(pc);
  return is_in_gate ? buffer_->control().call.pc + system_call_code.size() : pc;
}

void translate_recorder::flush() {
  report_signals();
  if (in_cache_ && !space_->is_withdrawn()) journal_.read(thread_, *buffer_);
  native_.flush();
}

void translate_recorder::leave_space() {
  thread_.clock().unwatch();
  flush();
  if (switches_) switches_->finish(false);
  detours_.call_is_over();
  signals_ = {};
  in_cache_ = false;
  if (space_) space_->remove_thread(native_.log());
  space_.reset();
  departure_ = {};
  buffer_ = nullptr;
}

bool translate_recorder::can_use_cache() const {
  const registers& regs = thread_.task.regs();
  return !handed_over_ && !thread_.task.is_32_bit() && !steps_itself(regs) && regs.gs == 0 &&
         regs.gs_base < end_of_user_space && !thread_.process->keeps_others_native;
}

result<void> translate_recorder::run(run_mode mode) {
  if (space_ && space_->is_withdrawn()) leave_space();
  detours_.call_is_over();
  const departure left = std::exchange(departure_, {});
  if (!space_ && !handed_over_ && !thread_.process->keeps_others_native) {
    const auto joined = join_space();
    if (!joined && (thread_.task.was_killed() || is_shortage(joined.error()) ||
                    thread_.options.source != source_kind::automatic)) {
      return refusal(thread_, joined.error());
    }
    handed_over_ = !joined;
    thread_.change_source(joined ? source_kind::translate : source_kind::step);
    if (!joined) thread_.explain_stepping(joined.error().message);
  }
  sequences_.give_up_copies_if_stepping();
  if (!space_) {
    if (thread_.space->extension) thread_.space->extension->stand_aside(thread_);
    return native_.run(mode);
  }
  if (thread_.task.regs().gs_base >= end_of_user_space) {
    thread_.explain_stepping(
        "its GS base lies outside user space, and ptrace could not put it back");
  }
  if (mode == run_mode::one_instruction || !can_use_cache() || native_.rseq().inside())
    return step_natively();
  if (left.state == stage::native && sequences_.make_copy(*space_, left.in_cache.rip))
    return run_in_cache({});
  if (left.must_step) return step_natively();
  space_->share_call_table(thread_);
  return run_in_cache(left);
}

result<void> translate_recorder::step_natively() {
  const instruction* next = native_.fetch();
  if (next != nullptr) detours_.before_stepping(space_->detour(), thread_, *next);
  if (next != nullptr && next->zydis.mnemonic == ZYDIS_MNEMONIC_SYSCALL) {
    const system_call call = call_about_to_run(thread_.task.regs());
    if (thread_.policy.kills(call)) {
      thread_.keep_others_native();
    } else if (space_->is_in_the_way(call)) {
      thread_.keep_others_native();
      space_->withdraw(thread_);
    } else if (const auto limit = address_space_limit_set_by(call, thread_)) {
      space_->keep_within(thread_, *limit);
    } else if (syscall_policy future = thread_.policy; future.note(call, thread_.space->memory)) {
      if (!future.allows_any(SYS_mremap)) buffer_->take_track(thread_);
      space_->prepare_for(thread_, future);
    }
  }
  return native_.step();
}

// A signal that the shield keeps from the thread is due at its next call, and one that it ignores
// must really be ignored by then. The gate's own accesses would fire watchpoints.
bool translate_recorder::must_see_every_call() const {
  return thread_.stops_at_every_call || thread_.shield.holds_any() || thread_.shield.defers_any() ||
         thread_.process->ignored != 0 || thread_.policy.looks_at_address() ||
         (switches_ && !switches_->can_do_without_stops()) || !thread_.space->watchpoints.empty() ||
         thread_.process->catches_call;
}

result<void> translate_recorder::run_in_cache(const departure& left) {
  BTS_TRY(thread_.shield.hide(thread_.task, tracer_signals));
  if (space_->has_all_of(*thread_.space)) detours_.begin_if_due(space_->detour(), thread_);
  code_cache& cache = space_->cache();
  const bool can_go_back = entered_version_ == cache.version();
  if (left.state == stage::filtered) {
    const system_call call = call_about_to_run(thread_.task.regs());
    const syscall_rule rule = rule_on_second_look(call, thread_);
    if (!can_go_back || must_see_every_call() || rule == syscall_rule::stop ||
        space_->is_in_the_way(call)) {
      return step_natively();
    }
    // The gate may have trapped in the middle of a call of its own.
    registers past_trap = left.in_cache;
    const registers& own = thread_.task.regs();
    std::tie(past_trap.rdi, past_trap.rsi, past_trap.rdx, past_trap.r8, past_trap.r9) =
        std::tie(own.rdi, own.rsi, own.rdx, own.r8, own.r9);
    past_trap.rip = space_->memory().address(rule == syscall_rule::pass ? cache.gate().pass()
                                                                        : cache.gate().report());
    return enter(past_trap);
  }
  if (left.buffer_was_full && can_go_back) return enter(left.in_cache);

  space_->make_room(thread_);
  registers regs = thread_.task.regs();
  const offset body = cache.translate(thread_.task.tid(), regs.rip, {left.state, left.at},
                                      native_.rseq().signature());
  if (body == offset::none) return step_natively();
  regs.rip = space_->memory().address(body);
  return enter(regs);
}

result<void> translate_recorder::enter(registers in_cache) {
  in_cache.r11 = buffer_->prepare(thread_);
  fill_control_block();
  return resume_in_cache(in_cache, 0);
}

void translate_recorder::fill_control_block() {
  const registers& own = thread_.task.regs();
  const std::uint64_t announcement = native_.rseq().announcement_address();
  control_block& control = buffer_->control();
  control.r10 = own.r10;
  control.r11 = own.r11;
  control.question = 0;
  control.own_address = buffer_->control_address();
  control.gs_base = own.gs_base;
  control.call.stops_all = must_see_every_call();
  control.call.keeps_output = thread_.keeps_output();
  control.call.hidden_signals = thread_.shield.hidden();
  control.call.touched_mask = 0;
  control.rseq_key = -announcement;
  control.rseq_key_from_fs = own.fs_base - announcement;
  control.switches.how = switch_notes::method::none;
  control.signals.takes_detour = space_->detour().is_active();
  signals_.prepare_return(thread_, space_->cache(), space_->memory(), control,
                          native_.rseq().signature());
}

result<void> translate_recorder::resume_in_cache(const registers& in_cache, int signal) {
  own_gs_base_ = thread_.task.regs().gs_base;
  thread_.task.edit_regs() = in_cache;
  thread_.task.edit_regs().gs_base = buffer_->control_address();
  if (switches_) switches_->start(buffer_->slot(), buffer_->end_of_lap());
  probe_.start(*buffer_, space_.get());
  thread_.clock().watch(probe_);
  in_cache_ = true;
  entered_version_ = space_->cache().version();
  BTS_TRY(thread_.task.resume(PTRACE_CONT, signal));
  if (thread_.options.sink != nullptr) buffer_->feed_sink();
  return {};
}

void translate_recorder::before_diversion() {
  native_.before_diversion();
  signals_.expect_return_to(thread_.task.regs());
}

// No system call can be injected here, since that would lose the signal.
result<bool> translate_recorder::deliver(int signal) {
  if (!space_ || space_->is_withdrawn()) return false;
  detours_.note_delivery(space_->detour(), signal);
  const std::uint64_t handler = space_->detour().handler_of(signal);
  if (handler == 0 || !can_use_cache() || must_see_every_call() || buffer_->pending() == nullptr ||
      !thread_.policy.allows_any(SYS_rt_sigprocmask)) {
    return false;
  }
  space_->make_room(thread_);
  const offset body =
      space_->cache().translate(thread_.task.tid(), handler, {}, native_.rseq().signature());
  if (body == offset::none) return false;
  departure_ = {};
  buffer_->prepare(thread_);
  fill_control_block();
  signals_.prepare_entry(buffer_->control(), handler, space_->memory().address(body));
  BTS_TRY(resume_in_cache(thread_.task.regs(), signal));
  return true;
}

bool translate_recorder::is_entering_handler() {
  return in_cache_ && !space_->is_withdrawn() && signals_.is_entering(buffer_->control());
}

bool translate_recorder::report_signals() {
  return in_cache_ && !space_->is_withdrawn() && signals_.report(thread_, *buffer_);
}

bool translate_recorder::attend() {
  if (!in_cache_) return false;
  control_block& control = buffer_->control();
  const auto asked = static_cast<question>(__atomic_load_n(&control.question, __ATOMIC_ACQUIRE));
  if (asked != question::link && asked != question::target) return false;
  __atomic_store_n(&control.question, 0, __ATOMIC_RELAXED);
  const offset next = space_->cache().answer(thread_.task.tid(), asked,
                                             __atomic_load_n(&control.subject, __ATOMIC_RELAXED),
                                             native_.rseq().signature());
  control.answer = space_->memory().address(next);
  __atomic_store_n(&control.awaits_answer, 0, __ATOMIC_RELEASE);
  return true;
}

result<stop_owner> translate_recorder::stopped() {
  departure_ = {};
  const stop_owner ours = std::exchange(in_cache_, false) ? leave_cache() : stop_owner::program;
  if (switches_) switches_->finish(std::exchange(was_in_call_, false));
  if (space_ && !space_->is_withdrawn()) space_->detour().skip(thread_.task);
  const stop_owner stepped = BTS_TRY(native_.stopped());
  return ours != stop_owner::program ? ours : stepped;
}

stop_owner translate_recorder::leave_cache() {
  tracee& task = thread_.task;
  // A thread that was killed on its way in has never been there.
  if (task.regs().gs_base != buffer_->control_address()) return stop_owner::program;
  code_cache& cache = space_->cache();
  const registers in_cache = task.regs();
  registers& regs = task.edit_regs();
  regs.gs_base = own_gs_base_;
  if (signals_.is_entering(buffer_->control()) && !space_->memory().range().contains(regs.rip)) {
    // The kernel could not enter the handler, and has left the thread as it was.
    follow_gate(stage::before);
    return stop_owner::program;
  }
  sequences_.before_recovery(*space_, buffer_->control());
  const recovered found = recover(regs, space_->memory(), cache, *buffer_, thread_.space->memory);
  follow_gate(found.state);
  const bool was_in_sequence = sequences_.after_recovery(*space_, buffer_->control());

  siginfo_t info = task.signal_info();
  if (task.last_stop() != stop_kind::signal || !task.faulted()) return stop_owner::program;
  if (info.si_signo == SIGSYS && info.si_code == sys_user_dispatch) {
    // Dispatch was on before we attached. The call is made again, from its own address.
    thread_.policy.set_dispatching(true);
    if (found.state == stage::gate_returned) regs.rip -= system_call_code.size();
    return stop_owner::source;
  }
  if (info.si_signo == SIGSYS) {
    info.si_call_addr = reinterpret_cast<void*>(regs.rip);
    (void)task.set_signal_info(info);
    return stop_owner::program;
  }
  const bool is_watchpoint = info.si_signo == SIGTRAP && info.si_code == TRAP_HWBKPT;
  if (is_watchpoint && was_in_sequence) sequences_.note_fault();
  if (is_watchpoint && found.undone) {
    // The watchpoint fires again, and in the right place, when the instruction runs natively.
    (void)forget_watchpoint_hits(task);
    departure_.must_step = true;
    return stop_owner::source;
  }
  if (info.si_signo == SIGTRAP)
    return info.si_code == TRAP_TRACE ? stop_owner::source : stop_owner::program;

  // Of a frame that sigreturn rejects, it may have loaded the registers all the same.
  if (in_cache.rip == space_->memory().address(cache.gate().signals().handler_left))
    return stop_owner::program;

  regs.eflags &= ~resume_flag;
  if (found.state == stage::handler_left) return stop_owner::source;
  if (buffer_->pending() == nullptr) sequences_.note_end_of_lap(*buffer_);
  if (was_in_sequence) {
    if (!cache.has_trap_at(in_cache.rip) && buffer_->pending() != nullptr) sequences_.note_fault();
    return stop_owner::source;
  }
  departure_ = {found.state, found.must_step, false, in_cache, found.at};
  if (found.state > stage::filtered && is_in_gate(found.state)) return stop_owner::source;
  if (cache.has_trap_at(in_cache.rip)) {
    serve_trap(found, in_cache.rip);
  } else if (buffer_->pending() == nullptr &&
             reinterpret_cast<std::uint64_t>(info.si_addr) == in_cache.r11 &&
             in_cache.r11 == buffer_->control().position) {
    departure_.buffer_was_full = true;
  } else if (found.state < stage::calling) {
    // If the fault is the program's, it comes again, with all its details right.
    departure_.must_step = true;
  }
  return stop_owner::source;
}

// Catches up with the system calls that the thread has made since it last stopped.
void translate_recorder::follow_gate(stage state) {
  const tracee& task = thread_.task;
  journal_.read(thread_, *buffer_);
  signals_.settle(thread_, *buffer_, state);
  was_in_call_ = state >= stage::gate_returned && is_in_gate(state);
  const bool was_refused = task.last_stop() == stop_kind::signal && task.faulted() &&
                           task.signal_info().si_signo == SIGSYS;
  if (state < stage::gate_returned || was_refused) thread_.clock().unwatch_before_call();
  if ((state == stage::gate_returned && !was_refused) || state == stage::gate_following_up) {
    follow_up_call(thread_, *buffer_);
  }
  const gate_frame& frame = buffer_->control().call;
  if (frame.touched_mask != 0)
    thread_.shield.note_mask_changed(frame.hidden_signals & tracer_signals);
}

void translate_recorder::serve_trap(const recovered& found, std::uint64_t address) {
  code_cache& cache = space_->cache();
  const std::uint64_t pc = thread_.task.regs().rip;
  const offset at = space_->memory().offset_of(address);
  if (found.state == stage::native) {
    departure_.must_step = true;
    // What it could not translate may have been rewritten since.
    const code_area* mapping = thread_.space->code.find(pc);
    if (mapping != nullptr && mapping->can_change) cache.invalidate_around(at);
  }
  if (found.state == stage::stale) cache.invalidate_around(at);
  if (found.state == stage::breakpoint)
    cache.set_breakpoint(pc, thread_.space->breakpoints.contains(pc));
}

void translate_recorder::paused(bool is_paused) {
  departure_ = {};
  native_.paused(is_paused);
}

void translate_recorder::call_returned(const system_call& call) {
  native_.call_returned(call);
  if (call.number == SYS_arch_prctl && call.arguments[0] == arch_shstk_enable) leave_space();
}

void translate_recorder::executed() {
  leave_space();
  handed_over_ = false;
  native_.executed();
}

void translate_recorder::finish(bool lost) {
  leave_space();
  native_.finish(lost);
}

}  // namespace
}  // namespace bts::translate

namespace bts {

// A thread that is attached to may be in the middle of a system call, and one that is born traced
// can't be turned down any more. Those are set up when they first run.
result<std::shared_ptr<recorder>> start_translate_recorder(traced_thread& thread) {
  auto made = std::make_shared<translate::translate_recorder>(thread);
  if (thread.born_traced) return made;
  const auto ready = thread.task.last_stop() == stop_kind::system_call
                         ? made->join_space()
                         : translate::check_suitable(thread, false);
  if (!ready) return translate::refusal(thread, ready.error());
  return made;
}

result<void> check_translatable(const traced_thread& thread) {
  return translate::check_suitable(thread, false);
}

std::shared_ptr<recorder> start_translating_later(traced_thread& thread) {
  return std::make_shared<translate::translate_recorder>(thread);
}

std::shared_ptr<recorder> start_stepping_until_exec(traced_thread& thread) {
  auto made = std::make_shared<translate::translate_recorder>(thread);
  made->step_until_exec();
  return made;
}

result<std::shared_ptr<recorder>> switch_to_translate(traced_thread& thread, recorder& earlier) {
  BTS_TRY(translate::check_suitable(thread, false));
  auto made = std::make_shared<translate::translate_recorder>(thread);
  earlier.finish(false);
  const thread_counters counted = earlier.counters();
  made->log().continue_from(earlier, counted.written - counted.branches);
  return made;
}

}  // namespace bts
