// SPDX-License-Identifier: MIT
#pragma once

#include <map>
#include <memory>
#include <utility>

#include "sources/traced_thread.hpp"

namespace bts::emulation {

// The address spaces that have, or have had, a recorded thread. One that has none left keeps its
// code cache for the next, since that can be unmapped only through a thread that we may disturb.
//
// Code can change unseen here: the tracer writes its breakpoints through /proc/PID/mem, and threads
// with no ring map and unmap as they like. So all code is compared with the original as it runs.
class space_pool {
 public:
  // Gives the stopped thread its space. False if its memory can't be opened, or if the space would
  // be new and `may_create` is false.
  bool join(traced_thread& thread, bool may_create);
  // Does nothing for a thread that has no space.
  static void leave(traced_thread& thread);
  // The process has a new space, or none.
  void forget(pid_t pid);
  // Frees what is kept for spaces that are gone, or that have nothing of ours.
  void sweep();

 private:
  // By the tracing thread and the process: a thread can halt only those that it traces itself.
  std::map<std::pair<pid_t, pid_t>, std::shared_ptr<address_space>> spaces_;
};

}  // namespace bts::emulation
