// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <string>

#include "conversation.hpp"

namespace bts::gdb {

// Answers the requests for the objects that GDB transfers in pieces, the branch trace among them.
class object_requests {
 public:
  explicit object_requests(conversation& shared) : shared_(shared), target_(shared.target) {}

  reply serve(const request::read_object& asked);
  reply serve(const request::write_signal_info& asked);
  reply serve(const request::record& asked);
  reply serve(const request::record_size& asked);

 private:
  result<std::string> read_features(const std::string& annex);
  result<std::string> read_threads(const std::string& annex);
  result<std::string> read_auxiliary_vector(const std::string& annex);
  result<std::string> read_program_path(const std::string& annex);
  result<std::string> read_libraries(const std::string& annex);
  result<std::string> read_system_listing(const std::string& annex);
  result<std::string> read_signal_info(const std::string& annex);
  result<std::string> read_branch_trace(const std::string& annex);
  result<std::string> read_branch_trace_settings(const std::string& annex);
  result<siginfo_t> signal_info_of(pid_t tid);

  conversation& shared_;
  inferior& target_;
  std::uint64_t trace_buffer_size_ = 64 << 10;
  // GDB reads an object in pieces, all of which must come from the same moment.
  std::string object_name_;
  std::string object_;
};

}  // namespace bts::gdb
