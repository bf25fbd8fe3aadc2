// SPDX-License-Identifier: MIT
// Answers the requests of one connection. Each source file in this folder serves one topic.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "gdb/protocol/request.hpp"
#include "gdb/target/launcher.hpp"
#include "gdb/target/run_control.hpp"
#include "host_files.hpp"

namespace bts::gdb {

// What outlives a connection.
struct workspace {
  explicit workspace(launcher configured) : starter(std::move(configured)) {}

  // Both leave the process stopped, and return its first thread.
  result<thread*> launch(std::vector<std::string> arguments);
  result<thread*> attach(pid_t pid);

  launcher starter;
  debuggee target;
  run_control control{target};
  bool record_from_start = false;  // See thread::record_from_start.
  // In all-stop mode, called as the program starts to run and when it has stopped.
  std::function<void(bool running)> on_running = [](bool) {};
};

// "E.text", which GDB shows to the user.
std::string error_reply(std::string_view text);

class stub {
 public:
  explicit stub(workspace& shared)
      : shared_(shared), target_(shared.target), control_(shared.control) {}

  // Returns the payload of the reply, if there is one now.
  std::optional<std::string> answer(std::string_view packet);
  // Returns a framed stop reply or notification, if one is due.
  std::optional<std::string> take_stop();

  [[nodiscard]] bool acknowledges() const { return acknowledges_; }
  [[nodiscard]] bool is_extended() const { return extended_; }
  [[nodiscard]] bool was_told_to_exit() const { return told_to_exit_; }

 private:
  using reply = result<std::optional<std::string>>;

  // stub.cpp
  reply serve(const request::unknown&);
  reply serve(const request::malformed& asked);
  reply serve(const request::supported& asked);
  reply serve(const request::stop_acknowledging&);
  reply serve(const request::extended_mode&);
  reply serve(const request::monitor& asked);
  reply serve(const request::select_thread& asked);
  reply serve(const request::current_thread&);
  reply serve(const request::thread_alive& asked);
  result<thread*> selected_thread();
  // Also a running thread, or another one if the selected thread has ended.
  result<thread*> thread_of_selected_process();
  void select(const thread& which);
  [[nodiscard]] std::string name_of(pid_t pid, pid_t tid) const;

  // processes.cpp
  reply serve(const request::run& asked);
  reply serve(const request::attach& asked);
  reply serve(const request::detach& asked);
  reply serve(const request::kill& asked);
  reply serve(const request::kill_all&);
  reply serve(const request::was_attached& asked);
  reply serve(const request::set_variable& asked);
  reply serve(const request::unset_variable& asked);
  reply serve(const request::reset_variables&);
  reply serve(const request::set_directory& asked);
  reply serve(const request::disable_randomization& asked);
  result<pid_t> named_or_selected(pid_t pid);

  // running.cpp
  reply serve(const request::why_stopped&);
  reply serve(const request::resume_abilities&);
  reply serve(const request::resume& asked);
  reply serve(const request::resume_selected& asked);
  reply serve(const request::interrupt&);
  reply serve(const request::next_stop&);
  reply serve(const request::non_stop& asked);
  reply serve(const request::thread_events& asked);
  reply serve(const request::pass_signals& asked);
  reply serve(const request::program_signals& asked);

  // stop_reply.cpp
  std::string stop_reply(const report& news);
  [[nodiscard]] std::string stop_cause(const report& news, const thread& which) const;

  // inspection.cpp
  reply serve(const request::read_registers& asked);
  reply serve(const request::write_registers& asked);
  reply serve(const request::read_memory& asked);
  reply serve(const request::write_memory& asked);
  reply serve(const request::change_point& asked);
  reply serve(const request::symbol& asked);
  reply serve(const request::tls_address& asked);

  // objects.cpp
  reply serve(const request::read_object& asked);
  reply serve(const request::write_signal_info& asked);
  result<std::string> read_features(const std::string& annex);
  result<std::string> read_threads(const std::string& annex);
  result<std::string> read_auxiliary_vector(const std::string& annex);
  result<std::string> read_executable_name(const std::string& annex);
  result<std::string> read_signal_info(const std::string& annex);

  // branch_trace.cpp
  reply serve(const request::record& asked);
  reply serve(const request::record_size& asked);
  result<std::string> read_branch_trace(const std::string& annex);
  result<std::string> read_branch_trace_settings(const std::string& annex);

  template <typename Request>
    requires requires(host_files files, Request asked) { files.serve(asked); }
  reply serve(const Request& asked) {
    return files_.serve(asked);
  }

  workspace& shared_;
  debuggee& target_;
  run_control& control_;
  host_files files_;

  thread_pattern selected_;
  thread_pattern selected_for_resuming_;
  std::uint64_t trace_buffer_size_ = 64 << 10;
  // GDB reads an object in pieces, all of which must come from the same moment.
  std::string object_name_;
  std::string object_;

  bool acknowledges_ = true;
  bool extended_ = false;
  bool multiprocess_ = false;
  bool names_breakpoints_ = false;
  bool awaits_stop_ = false;          // In all-stop mode.
  bool answers_why_stopped_ = false;  // In non-stop mode: from '?' to the next vStopped.
  bool told_to_exit_ = false;
  // Stop replies carry no registers until GDB has read 'g' of the newest program. Before that it
  // may be wrong about the architecture, and takes 'g' to hold the program counter.
  bool knows_general_registers_ = false;
};

}  // namespace bts::gdb
