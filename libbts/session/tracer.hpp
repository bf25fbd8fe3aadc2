// SPDX-License-Identifier: MIT
// The machinery behind bts::session. Each group of members is defined in the file that it names.
#pragma once

#include <map>
#include <set>

#include <bts/session.hpp>

#include "session/thread_state.hpp"

namespace bts {

using handled = result<std::optional<stop>>;

class tracer {
 public:
  explicit tracer(session_options settings);
  tracer(const tracer&) = delete;
  tracer& operator=(const tracer&) = delete;
  ~tracer();

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] source_kind source() const { return source_; }
  [[nodiscard]] bool finished() const { return live_.empty(); }

  // threads.cpp: threads and address spaces as they come and go.
  result<void> launch(const command& program);
  result<void> attach(pid_t pid);
  [[nodiscard]] result<thread_state*> live_thread(pid_t tid) const;
  [[nodiscard]] result<thread_state*> paused_thread(pid_t tid) const;
  [[nodiscard]] const thread_state* find(thread_id thread) const;
  [[nodiscard]] const std::map<thread_id, std::unique_ptr<thread_state>>& all_threads() const {
    return threads_;
  }
  [[nodiscard]] const std::map<pid_t, thread_state*>& live_threads() const { return live_; }
  void checkpoint();
  void forget(thread_id thread);

  // stops.cpp: what each kind of stop means.
  handled handle(pid_t tid, int wait_status);

  // running.cpp: getting a thread going again.
  static result<void> resume(thread_state& thread, run_mode mode, int signal);
  static result<void> interrupt(thread_state& thread);

  // unannounced.cpp: new threads and processes that their creators have not reported.
  [[nodiscard]] bool owns(pid_t tid) const;

  // waiting.cpp
  handled wait_once();
  handled poll();
  result<int> descriptor();
  std::vector<notification> take_notifications();

  // leaving.cpp
  result<void> detach(pid_t pid);
  result<void> detach_all();

 private:
  // threads.cpp
  result<void> adopt(const std::vector<tracee>& stopped, pid_t pid);
  result<void> adopt_with(const std::vector<tracee>& stopped, source_kind source);
  std::unique_ptr<thread_state> make_thread(const tracee& stopped, pid_t pid) const;
  thread_state& enlist(std::unique_ptr<thread_state> thread, pid_t parent_tid);
  thread_state* adopt_child(thread_state& parent, pid_t tid);
  void enter_new_program(thread_state& thread);
  void end_thread(thread_state& thread, const thread_ended& how);

  // code_events.cpp: changes of code, as events of every thread that can run it.
  std::shared_ptr<address_space> make_space(pid_t tid, source_kind source);
  void announce_code(thread_state& thread) const;
  void tell_code_change(const address_space& space, code_change change) const;
  [[nodiscard]] sequence_number change_began(const thread_state& thread) const;
  static void rescan_code(address_space& space);

  // stops.cpp
  handled dispatch(thread_state& thread, int wait_status);
  handled on_signal(thread_state& thread, verdict owner);
  handled on_new_task(thread_state& thread);
  handled on_exiting(thread_state& thread);
  stop on_gone(thread_state& thread, int wait_status);
  thread_state& find_exec_caller(thread_state& leader);
  static bool finish_delivery(thread_state& thread);

  // calls.cpp: system calls that matter to tracing.
  result<bool> on_call_stop(thread_state& thread);  // True at the exit.
  static result<void> on_call_entry(thread_state& thread, const system_call& call);
  void on_call_exit(thread_state& thread, const system_call& call);

  // running.cpp
  static stop pause(thread_state& thread, stop_reason reason);
  static handled proceed(thread_state& thread);
  static handled step_done(thread_state& thread);
  static result<void> go(thread_state& thread);
  static result<void> deliver(thread_state& thread, int signal);

  // unannounced.cpp
  static std::set<const tracer*>& tracers_on_this_thread();
  void handle_unannounced(pid_t tid, int wait_status);
  void reap_unannounced(pid_t pid);
  void adopt_orphan(thread_state& creator);

  // waiting.cpp
  std::optional<std::pair<pid_t, int>> reap_ready();
  bool attend_last_handled();
  std::optional<std::pair<pid_t, int>> reap_in_turn();
  void watch_ring(thread_state& thread);
  void unwatch_ring(thread_state& thread);
  void notify(notification news);
  void update_wakeup();

  // leaving.cpp
  std::vector<thread_state*> threads_of(pid_t pid) const;
  result<void> bring_to_rest(pid_t pid);
  void kill_all();

  session_options options_;
  pid_t pid_ = 0;
  source_kind source_ = source_kind::automatic;
  bool launched_ = false;

  std::map<thread_id, std::unique_ptr<thread_state>> threads_;
  std::map<pid_t, thread_state*> live_;
  std::uint32_t next_id_ = 0;
  std::map<pid_t, int> early_children_;  // First statuses that came before the parent's event.
  const thread_state* changing_code_ = nullptr;

  unique_fd poll_set_;
  unique_fd child_signals_;
  unique_fd wakeup_;
  bool statuses_may_wait_ = false;
  std::vector<notification> notifications_;
  std::set<thread_id> at_watermark_;
  unsigned waits_ = 0;
  pid_t last_in_turn_ = 0;
  pid_t last_handled_ = 0;
};

}  // namespace bts
