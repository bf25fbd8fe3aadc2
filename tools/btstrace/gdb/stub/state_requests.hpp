// SPDX-License-Identifier: MIT
#pragma once

#include <deque>
#include <optional>
#include <set>

#include "conversation.hpp"

namespace bts::gdb {

// Answers the requests about threads, their registers and memory, and breakpoints.
class state_requests {
 public:
  explicit state_requests(conversation& shared) : shared_(shared), target_(shared.target) {}

  reply serve(const request::host_info&);
  reply serve(const request::process_info&);
  reply serve(const request::list_threads& asked);
  reply serve(const request::thread_description& asked);
  reply serve(const request::current_thread&);
  reply serve(const request::thread_alive& asked);
  reply serve(const request::read_registers& asked);
  reply serve(const request::write_registers& asked);
  reply serve(const request::read_memory& asked);
  reply serve(const request::write_memory& asked);
  reply serve(const request::change_point& asked);
  reply serve(const request::catch_calls& asked);
  reply serve(const request::symbol& asked);
  reply serve(const request::tls_address& asked);

 private:
  std::optional<register_file> registers_of_running_thread(pid_t tid);
  void note_watchpoint(const request::change_point& point);

  conversation& shared_;
  inferior& target_;
  std::deque<thread_ref> unlisted_;      // What is left of the list that is being sent.
  std::set<std::uint64_t> unwatchable_;  // The watchpoints that the user has been told about.
};

}  // namespace bts::gdb
