// SPDX-License-Identifier: MIT
#pragma once

#include "conversation.hpp"

namespace bts::gdb {

// Answers the requests about threads, their registers and memory, and breakpoints.
class state_requests {
 public:
  explicit state_requests(conversation& shared) : shared_(shared), target_(shared.target) {}

  reply serve(const request::current_thread&);
  reply serve(const request::thread_alive& asked);
  reply serve(const request::read_registers& asked);
  reply serve(const request::write_registers& asked);
  reply serve(const request::read_memory& asked);
  reply serve(const request::write_memory& asked);
  reply serve(const request::change_point& asked);
  reply serve(const request::symbol& asked);
  reply serve(const request::tls_address& asked);

 private:
  std::optional<register_file> registers_of_running_thread(pid_t tid);

  conversation& shared_;
  inferior& target_;
};

}  // namespace bts::gdb
