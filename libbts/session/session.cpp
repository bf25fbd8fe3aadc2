// SPDX-License-Identifier: MIT
// bts::session's calls that start, run and end a session, and that read its trace.
#include <algorithm>

#include <bts/session.hpp>

#include "session/implementation.hpp"
#include "support/errors.hpp"

namespace bts {

session::session(std::unique_ptr<implementation> state) : state_(std::move(state)) {}
session::session(session&&) noexcept = default;
session& session::operator=(session&&) noexcept = default;
session::~session() = default;

result<session> session::launch(const command& program, session_options options) {
  auto state = std::make_unique<implementation>(std::move(options));
  BTS_TRY(state->launch(program));
  return session(std::move(state));
}

result<session> session::attach(pid_t pid, session_options options) {
  auto state = std::make_unique<implementation>(std::move(options));
  BTS_TRY(state->attach(pid));
  return session(std::move(state));
}

pid_t session::pid() const {
  return state_->pid();
}

source_kind session::source() const {
  return state_->source();
}

bool session::finished() const {
  return state_->finished();
}

bool session::owns(pid_t tid) const {
  return state_->owns(tid);
}

result<std::optional<stop>> session::handle(pid_t tid, int wait_status) {
  return state_->handle(tid, wait_status);
}

result<std::optional<stop>> session::wait_once() {
  return state_->wait_once();
}

result<stop> session::wait() {
  for (;;) {
    if (const auto stopped = BTS_TRY(wait_once())) return *stopped;
  }
}

result<std::optional<stop>> session::poll() {
  return state_->poll();
}

result<int> session::descriptor() {
  return state_->descriptor();
}

std::vector<notification> session::take_notifications() {
  return state_->take_notifications();
}

result<void> session::resume(pid_t tid, int signal) {
  return tracer::resume(*BTS_TRY(state_->paused_thread(tid)), run_mode::freely, signal);
}

result<void> session::step(pid_t tid, int signal) {
  return tracer::resume(*BTS_TRY(state_->paused_thread(tid)), run_mode::one_instruction, signal);
}

result<void> session::resume_all() {
  for (const auto& [tid, thread] : state_->live_threads()) {
    if (thread->is_paused()) BTS_TRY(resume(tid));
  }
  return {};
}

result<void> session::interrupt(pid_t tid) {
  return tracer::interrupt(*BTS_TRY(state_->live_thread(tid)));
}

bool session::is_stopped(pid_t tid) const {
  const auto found = state_->live_threads().find(tid);
  return found != state_->live_threads().end() && found->second->is_paused();
}

result<void> session::detach(pid_t pid) {
  return state_->detach(pid);
}

result<void> session::detach() {
  return state_->detach_all();
}

result<void> session::drop_signal(pid_t tid) {
  BTS_TRY(state_->paused_thread(tid))->reported_signal = 0;
  return {};
}

result<void> session::kill(pid_t pid) {
  for (const auto& [tid, thread] : state_->live_threads()) {
    if (thread->info.pid != pid) continue;
    if (::kill(pid, SIGKILL) < 0) return errno_error("can't kill process " + std::to_string(pid));
    return {};
  }
  return make_error(error_code::not_found, "process " + std::to_string(pid) + " is not traced");
}

std::vector<thread_info> session::threads() const {
  std::vector<thread_info> list;
  list.reserve(state_->all_threads().size());
  for (const auto& [id, thread] : state_->all_threads()) list.push_back(thread->info);
  return list;
}

history session::records(thread_id thread) const {
  const thread_state* found = state_->find(thread);
  return found != nullptr ? history(found->recording) : history();
}

std::span<const event> session::events(thread_id thread) const {
  const thread_state* found = state_->find(thread);
  return found != nullptr ? found->events.all() : std::span<const event>();
}

std::optional<thread_info> session::find_thread(pid_t tid) const {
  const auto live = state_->live_threads().find(tid);
  if (live != state_->live_threads().end()) return live->second->info;
  const auto& all = state_->all_threads();
  const auto ended = std::find_if(all.rbegin(), all.rend(),
                                  [&](const auto& entry) { return entry.second->info.tid == tid; });
  return ended == all.rend() ? std::nullopt : std::optional(ended->second->info);
}

result<thread_counters> session::counters(thread_id thread) const {
  const thread_state* found = state_->find(thread);
  if (found == nullptr) return make_error(error_code::not_found, "there is no such thread");
  return found->recording->counters();
}

void session::checkpoint() {
  state_->checkpoint();
}

void session::forget(thread_id thread) {
  state_->forget(thread);
}

}  // namespace bts
