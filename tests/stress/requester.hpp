// SPDX-License-Identifier: MIT
#pragma once

#include <cstddef>
#include <vector>

#include "stress.hpp"

namespace bts::stress {

// Makes random requests, good and bad, and fails the run on an answer that the interface rules out.
class requester {
 public:
  requester(std::uint64_t seed, bool allocates);

  // The thread is in a ptrace stop, unless it is being killed.
  void request(pid_t thread);
  // Starts tracing if the thread has no ring.
  void keep_tracing(pid_t thread);
  // Polls, reads, maps or closes a descriptor from an earlier OPEN, whatever became of its thread.
  void use_descriptor();
  void close_descriptors();

 private:
  long send(pid_t thread, int request, void* address, std::uint64_t data,
            std::initializer_list<int> errors);
  void* bad_place(std::size_t size);
  void* place(std::size_t size);
  std::uint64_t size_near(std::uint64_t right);
  void config(pid_t thread, void* address, std::uint64_t size);
  void start_tracing(pid_t thread);
  void random_config(pid_t thread);
  void status(pid_t thread);
  void get(pid_t thread);
  void drain(pid_t thread);
  void read_range(pid_t thread);
  void open_ring(pid_t thread);
  void inspect_mapping(int descriptor);

  dice random_;
  bool allocates_;
  char* arena_;  // Writable memory, then a read-only page, then an inaccessible one.
  std::vector<int> descriptors_;
};

}  // namespace bts::stress
