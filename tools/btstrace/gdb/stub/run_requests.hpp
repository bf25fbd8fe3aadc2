// SPDX-License-Identifier: MIT
#pragma once

#include <optional>
#include <string>

#include "conversation.hpp"

namespace bts::gdb {

// Answers the requests that start, resume and leave processes, and words their stops.
class run_requests {
 public:
  explicit run_requests(conversation& shared) : shared_(shared), target_(shared.target) {}

  // Returns a framed stop reply or notification, if one is due.
  std::optional<std::string> take_stop();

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
  reply serve(const request::start_with_shell& asked);

  reply serve(const request::select_thread& asked);
  reply serve(const request::why_stopped&);
  reply serve(const request::why_thread_stopped& asked);
  reply serve(const request::resume_abilities&);
  reply serve(const request::resume& asked);
  reply serve(const request::resume_selected& asked);
  reply serve(const request::interrupt&);
  reply serve(const request::next_stop&);
  reply serve(const request::non_stop& asked);
  reply serve(const request::thread_events& asked);
  reply serve(const request::pass_signals& asked);
  reply serve(const request::program_signals& asked);

 private:
  result<stop_report> select_new_process(result<stop_report> started);
  std::string stop_reply(const stop_report& news);
  std::string describe_stop(const stop_report& news);
  [[nodiscard]] std::string stop_cause(const stop_report& news) const;

  conversation& shared_;
  inferior& target_;
  execution& control_ = target_.control();
  launch_request next_launch_;
  std::optional<stop_report> last_report_;  // Of the thread that stopped last.
  bool takes_redirections_ = true;
  thread_pattern selected_for_resuming_;
  bool awaits_stop_ = false;          // In all-stop mode.
  bool answers_why_stopped_ = false;  // In non-stop mode: from '?' to the next vStopped.
};

}  // namespace bts::gdb
