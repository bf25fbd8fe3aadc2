// SPDX-License-Identifier: MIT
// bts::session: checks each call's arguments, and passes it to the object that it is for.
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>

#include <bts/session.hpp>

#include "session/detacher.hpp"
#include "session/status_waiter.hpp"
#include "support/errors.hpp"
#include "x86/vector_state.hpp"

namespace bts {

// The parts of a session, each after those that it uses.
class session::implementation {
 public:
  explicit implementation(session_options options) : context{std::move(options)} {}
  implementation(const implementation&) = delete;
  implementation& operator=(const implementation&) = delete;
  ~implementation();

  // From any other thread, ptrace would take every tracee for dead, and a wait would never end.
  [[nodiscard]] result<void> check_caller() const;
  [[nodiscard]] result<thread_state*> live_thread(pid_t tid) const;
  [[nodiscard]] result<thread_state*> paused_thread(pid_t tid) const;

  handled handle(pid_t tid, int wait_status);
  handled wait_once();
  handled poll();
  // Runs one of those three, and turns the tracer's lack of memory or descriptors into its error.
  template <typename Work>
  handled guarded(Work work);

  session_context context;
  thread_table table;
  unlisted_threads unlisted{table};
  code_events code{context};
  notifier news{table};
  lifecycle life{context, table, unlisted, code, news};
  stop_handler stops{context.options, table, unlisted, code, news, life};
  status_waiter waiter{table, unlisted};
  detacher leaving{table, unlisted, life, stops};
  bool launched = false;

 private:
  static constexpr std::size_t spare_bytes = std::size_t{4} << 20;

  void kill_all();

  pid_t tracer_pid_ = getpid();
  pid_t tracer_tid_ = gettid();
  pthread_t tracer_thread_ = pthread_self();  // The same, but it takes no system call to compare.
  // Never touched. It is given up when memory runs out, so that there is some left to leave with.
  std::unique_ptr<char[]> spare_memory_ = std::make_unique_for_overwrite<char[]>(spare_bytes);
};

session::implementation::~implementation() {
  // What the caller passed in may be gone by now.
  context.options.on_notice = nullptr;
  context.options.on_code_change = nullptr;
  spare_memory_.reset();
  if (getpid() != tracer_pid_) return;
  try {
    if (launched) {
      kill_all();
    } else if (check_caller()) {
      (void)leaving.detach_all();
    }
  } catch (const std::bad_alloc&) {
    return;  // The kernel lets go of the rest when the thread that traces them ends.
  }
}

void session::implementation::kill_all() {
  while (!table.live().empty()) {
    for (const auto& [tid, thread] : table.live()) ::kill(thread->info.pid, SIGKILL);
    // New threads may turn up meanwhile, but killing all again after each status would be slow.
    for (std::size_t left = table.live().size(); left > 0 && !table.live().empty(); --left) {
      if (!check_caller() || !wait_once()) return;
    }
  }
}

result<void> session::implementation::check_caller() const {
  if (pthread_equal(pthread_self(), tracer_thread_)) return {};
  return make_error(error_code::invalid_argument,
                    "the session belongs to thread " + std::to_string(tracer_tid_) +
                        ", and was called from thread " + std::to_string(gettid()),
                    "call it from the thread that created it");
}

result<thread_state*> session::implementation::live_thread(pid_t tid) const {
  BTS_TRY(check_caller());
  return table.require_live(tid);
}

result<thread_state*> session::implementation::paused_thread(pid_t tid) const {
  BTS_TRY(check_caller());
  return table.require_paused(tid);
}

handled session::implementation::handle(pid_t tid, int wait_status) {
  waiter.note_served(tid);
  return leaving.follow_up(BTS_TRY(stops.handle(tid, wait_status)));
}

handled session::implementation::wait_once() {
  if (table.live().empty()) {
    return make_error(error_code::not_found, "no traced thread is left to wait for");
  }
  const std::optional<reaped_status> ready = BTS_TRY(waiter.wait());
  return ready ? handle(ready->tid, ready->wait_status) : std::nullopt;
}

handled session::implementation::poll() {
  constexpr unsigned most_statuses = 256;
  news.consume_child_signals();
  handled outcome = std::nullopt;
  std::optional<reaped_status> ready;
  for (unsigned count = 0; count < most_statuses && outcome && !*outcome; ++count) {
    ready = waiter.reap_ready();
    if (!ready) break;
    outcome = handle(ready->tid, ready->wait_status);
  }
  news.set_statuses_may_wait(ready.has_value());
  return outcome;
}

template <typename Work>
handled session::implementation::guarded(Work work) {
  BTS_TRY(check_caller());
  try {
    const std::optional<stop> stopped = BTS_TRY(work());
    if (stopped || !context.shortage) return stopped;
  } catch (const std::bad_alloc&) {
    spare_memory_.reset();
    context.shortage = out_of_memory();
  }
  error failure = *std::exchange(context.shortage, std::nullopt);
  failure.code = error_code::limit_exceeded;
  return failure;
}

session::session(std::unique_ptr<implementation> state) : state_(std::move(state)) {
  add_evidence_finder([](const trace& source, thread_id thread) -> const thread_evidence* {
    const auto* live = dynamic_cast<const session*>(&source);
    const thread_state* found = live ? live->state_->table.find(thread) : nullptr;
    return found ? &found->evidence.kept() : nullptr;
  });
}

session::session(session&&) noexcept = default;
session& session::operator=(session&&) noexcept = default;
session::~session() = default;

result<session> session::launch(const command& program, session_options options) {
  return launch(program, std::move(options), time_detail::sampled);
}

result<session> session::attach(pid_t pid, session_options options) {
  return attach(pid, std::move(options), time_detail::sampled);
}

result<session> session::launch(const command& program, session_options options,
                                time_detail times) {
  auto state = std::make_unique<implementation>(std::move(options));
  state->context.time.times_calls = times == time_detail::calls;
  BTS_TRY(state->life.launch(program));
  state->launched = true;
  return session(std::move(state));
}

result<session> session::attach(pid_t pid, session_options options, time_detail times) {
  auto state = std::make_unique<implementation>(std::move(options));
  state->context.time.times_calls = times == time_detail::calls;
  BTS_TRY(state->life.attach(pid));
  return session(std::move(state));
}

pid_t session::pid() const {
  return state_->life.first_pid();
}

source_kind session::source() const {
  return state_->life.first_source();
}

bool session::finished() const {
  return state_->table.live().empty();
}

// Waiting.

bool session::owns(pid_t tid) const {
  return state_->table.find_live(tid) != nullptr || state_->unlisted.owns(tid);
}

result<std::optional<stop>> session::handle(pid_t tid, int wait_status) {
  return state_->guarded([&] { return state_->handle(tid, wait_status); });
}

result<std::optional<stop>> session::wait_once() {
  return state_->guarded([&] { return state_->wait_once(); });
}

result<stop> session::wait() {
  for (;;) {
    if (const auto stopped = BTS_TRY(wait_once())) return *stopped;
  }
}

result<std::optional<stop>> session::poll() {
  return state_->guarded([&] { return state_->poll(); });
}

result<int> session::descriptor() {
  return state_->news.descriptor();
}

std::vector<notification> session::take_notifications() {
  return state_->news.take();
}

// Running and leaving.

result<void> session::resume(pid_t tid, int signal) {
  return BTS_TRY(state_->paused_thread(tid))->control.resume(run_mode::freely, signal);
}

result<void> session::step(pid_t tid, int signal) {
  return BTS_TRY(state_->paused_thread(tid))->control.resume(run_mode::one_instruction, signal);
}

result<void> session::resume_all() {
  for (const auto& [tid, thread] : state_->table.live()) {
    if (thread->is_paused()) BTS_TRY(resume(tid));
  }
  return {};
}

result<void> session::interrupt(pid_t tid) {
  return BTS_TRY(state_->live_thread(tid))->control.interrupt();
}

bool session::is_stopped(pid_t tid) const {
  const thread_state* thread = state_->table.find_live(tid);
  return thread != nullptr && thread->is_paused();
}

result<void> session::detach(pid_t pid) {
  BTS_TRY(state_->check_caller());
  return state_->leaving.detach(pid);
}

result<void> session::detach() {
  BTS_TRY(state_->check_caller());
  return state_->leaving.detach_all();
}

result<void> session::drop_signal(pid_t tid) {
  BTS_TRY(state_->table.require_paused(tid))->control.drop_signal();
  return {};
}

result<void> session::kill(pid_t pid) {
  BTS_TRY(state_->table.require_process(pid));
  if (::kill(pid, SIGKILL) < 0) return errno_error("can't kill process " + std::to_string(pid));
  return {};
}

result<void> session::record_only(std::vector<std::string> patterns) {
  return state_->life.record_only(std::move(patterns));
}

result<void> session::follow_triggers(trigger_plan plan) {
  BTS_TRY(state_->check_caller());
  state_->context.triggers.follow(std::move(plan));
  std::set<address_space*> spaces;
  for (const auto& [tid, thread] : state_->table.live()) {
    if (thread->is_left_out() || !spaces.insert(thread->space.get()).second) continue;
    thread->space->tripwires.remove(all_addresses);
    for (const auto& mapping : thread->space->code.mappings())
      state_->context.triggers.code_mapped(*thread->space, *mapping);
  }
  return {};
}

void session::let_children_go() {
  state_->context.follows_children = false;
}

// Registers and signal information.

result<registers> session::get_registers(pid_t tid) {
  return BTS_TRY(state_->table.require_paused(tid))->task.regs();
}

result<void> session::set_registers(pid_t tid, const registers& values) {
  thread_state& thread = *BTS_TRY(state_->paused_thread(tid));
  const registers before = thread.task.regs();
  BTS_TRY(thread.task.store_regs(values));
  const pc_moved move{program_counter(before), program_counter(values)};
  if (move.from != move.to) thread.control.forget_breakpoint_at(move.from);
  if (move.from != move.to || stack_pointer(before) != stack_pointer(values)) {
    thread.add_event(move);
  }
  return {};
}

result<bytes> session::get_vector_state(pid_t tid) {
  const thread_state& thread = *BTS_TRY(state_->paused_thread(tid));
  const tracee& task = thread.task;
  bytes state(most_vector_state_bytes);
  iovec where{state.data(), state.size()};
  constexpr const char* action = "read the vector registers of";
  if (!task.request(PTRACE_GETREGSET, full_vector_set, &where, action)) {
    BTS_TRY(task.request(PTRACE_GETREGSET, legacy_vector_set, &where, action));
  }
  if (task.was_killed()) return errno_error("can't read the registers of a killed thread", ESRCH);
  state.resize(where.iov_len);
  if (const auto& extension = thread.space->extension) {
    set_last_float_instruction(state, extension->original_address(last_float_instruction(state)));
  }
  return state;
}

result<void> session::set_vector_state(pid_t tid, std::span<const std::uint8_t> state) {
  const tracee& task = BTS_TRY(state_->paused_thread(tid))->task;
  iovec where{const_cast<std::uint8_t*>(state.data()), state.size()};
  BTS_TRY(
      task.request(PTRACE_SETREGSET, vector_set_of(state), &where, "set the vector registers of"));
  return {};
}

result<siginfo_t> session::get_signal_info(pid_t tid) {
  const thread_state& thread = *BTS_TRY(state_->table.require_paused(tid));
  if (thread.control.reported_signal() != 0) return thread.task.signal_info();
  // Other stops look as ptrace shows them, whatever signal the source used to bring them about.
  siginfo_t info{.si_signo = SIGTRAP, .si_code = SI_KERNEL};
  return info;
}

result<void> session::set_signal_info(pid_t tid, const siginfo_t& info) {
  return BTS_TRY(state_->paused_thread(tid))->task.set_signal_info(info);
}

// Memory, breakpoints and watchpoints.

result<std::size_t> session::read_memory(pid_t tid, std::uint64_t address,
                                         std::span<std::uint8_t> out) {
  const address_space& space = *BTS_TRY(state_->table.require_live(tid))->space;
  const std::size_t count = space.breakpoints.read(address, out).size();
  if (count > 0 || out.empty()) return count;
  return make_error(error_code::not_found, "can't read memory at " + hex(address));
}

result<void> session::write_memory(pid_t tid, std::uint64_t address,
                                   std::span<const std::uint8_t> data) {
  address_space& space = *BTS_TRY(state_->live_thread(tid))->space;
  auto written = space.breakpoints.write(address, data);
  space.code.rewritten({address, address + data.size()});
  return written;
}

result<void> session::add_breakpoint(pid_t tid, std::uint64_t address) {
  const thread_state& thread = *BTS_TRY(state_->live_thread(tid));
  address_space& space = *thread.space;
  if ((!thread.is_recorded() || thread.is_left_out()) && !space.runs_in_place) {
    return make_error(error_code::unsupported,
                      "the source has given up on thread " + std::to_string(tid) +
                          ", and can't stop it at breakpoints",
                      "use the auto source");
  }
  if (space.breakpoints.empty() && space.runs_in_place) stop_briefly(space);
  BTS_TRY(space.breakpoints.add(address));
  space.tripwires.share_with_breakpoint(address, true);
  if (space.extension) space.extension->breakpoint_added(address);
  return {};
}

// Translated code is left to stop there for nothing once more: debuggers remove breakpoints at
// every stop, only to add them again.
result<void> session::remove_breakpoint(pid_t tid, std::uint64_t address) {
  address_space& space = *BTS_TRY(state_->live_thread(tid))->space;
  if (const tripwire* wire = space.tripwires.find(address)) {
    if (!wire->is_breakpoint_too)
      return make_error(error_code::not_found, "there is no breakpoint at " + hex(address));
    space.tripwires.share_with_breakpoint(address, false);
    return {};
  }
  for (traced_thread* thread : space.threads)
    state_of(thread).control.forget_breakpoint_at(address);
  return space.breakpoints.remove(address);
}

result<void> session::add_watchpoint(pid_t tid, std::uint64_t address, std::size_t size,
                                     watch_kind kind) {
  address_space& space = *BTS_TRY(state_->live_thread(tid))->space;
  BTS_TRY(space.watchpoints.add(address, size, kind));
  stop_briefly(space);
  return {};
}

result<void> session::remove_watchpoint(pid_t tid, std::uint64_t address, std::size_t size,
                                        watch_kind kind) {
  return BTS_TRY(state_->table.require_live(tid))->space->watchpoints.remove(address, size, kind);
}

result<void> session::catch_system_calls(pid_t tid, std::function<bool(int number)> wanted) {
  const thread_state& thread = *BTS_TRY(state_->live_thread(tid));
  if (wanted && thread.is_left_out()) {
    return make_error(error_code::unsupported,
                      "thread " + std::to_string(tid) + " is left out, and stops at no call");
  }
  if (wanted && !thread.process->catches_call) stop_briefly(*thread.space);
  thread.process->catches_call = std::move(wanted);
  return {};
}

std::vector<std::shared_ptr<const code_mapping>> session::code_mappings(pid_t tid) const {
  const thread_state* thread = state_->table.find_live(tid);
  if (thread == nullptr) return {};
  return thread->space->code.mappings();
}

// The trace.

std::vector<thread_info> session::threads() const {
  std::vector<thread_info> list;
  list.reserve(state_->table.all().size());
  for (const auto& [id, thread] : state_->table.all()) list.push_back(thread->info);
  return list;
}

history session::records(thread_id thread) const {
  const thread_state* found = state_->table.find(thread);
  return found != nullptr ? history(found->recording) : history();
}

std::span<const event> session::events(thread_id thread) const {
  const thread_state* found = state_->table.find(thread);
  if (found == nullptr) return {};
  found->recording->report_signals();
  return found->events.all();
}

std::optional<thread_info> session::find_thread(pid_t tid) const {
  const thread_state* found = state_->table.find_newest(tid);
  return found != nullptr ? std::optional(found->info) : std::nullopt;
}

result<thread_counters> session::counters(thread_id thread) const {
  const thread_state* found = state_->table.find(thread);
  if (found == nullptr) return make_error(error_code::not_found, "there is no such thread");
  return found->recording->counters();
}

void session::checkpoint() {
  if (state_->check_caller()) {
    for (const auto& [tid, thread] : state_->table.live()) thread->save_current_stack();
  }
  std::set<address_space*> spaces;
  for (const auto& [tid, thread] : state_->table.live()) {
    if (spaces.insert(thread->space.get()).second) code_events::rescan(*thread->space);
    if (thread->is_recorded()) thread->recording->flush();
    thread->clock().checkpoint();
    if (thread->update_name()) thread->announce();
  }
}

void session::keep_output(bool wanted) {
  state_->context.output.is_wanted = wanted;
}

void session::forget(thread_id thread) {
  state_->table.forget(thread);
}

}  // namespace bts
