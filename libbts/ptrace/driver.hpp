// SPDX-License-Identifier: MIT
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "ptrace/driven_thread.hpp"

namespace bts::emulation {

// The driven threads of this process. It decides who serves each request, and takes each of their
// stops before the tracer's wait can.
class driver {
 public:
  long request(const ptrace_call& call);
  [[nodiscard]] bool drives(pid_t tid) const { return find(tid) != nullptr; }

  // Serves some of the calling thread's tracees that are waiting for it. False if none is.
  bool serve();
  // What came of a status that the tracer's wait was about to take.
  enum class claim {
    none,       // It is the tracer's.
    served,     // It is gone, and may have left a report.
    elsewhere,  // Only the thread that traces it can tell.
  };
  claim intercept(const child_report& peeked);
  // For a status that has been reaped all the same. True if it was ours to serve.
  bool take_back(const child_report& reaped);
  // A stop that the tracer is yet to see. It stays if the target has WNOWAIT.
  std::optional<child_report> take_report(const wait_target& target);

  // Whether a blocking wait for the target would end at every stop that is the calling thread's to
  // serve.
  [[nodiscard]] bool covers_all_running(const wait_target& target) const;
  // Whether it could be meant for a report that another thread is going to make.
  [[nodiscard]] bool covers_any_elsewhere(const wait_target& target) const;
  [[nodiscard]] bool has_running_threads() const;
  [[nodiscard]] bool has_threads() const { return !threads_.empty(); }
  // Brings the rings that can be seen without a request up to date.
  void keep_rings_up();

  // The calling thread is ending.
  void abandon_threads();
  // After an exception, which may have left a thread in a stop that nobody is going to serve.
  void note_failure() { context_.has_held_threads = true; }

 private:
  [[nodiscard]] driven_thread* find(pid_t tid) const;
  long request_of_driven(driven_thread& thread, const ptrace_call& call);
  long request_of_other(const ptrace_call& call);
  long configure_first(const ptrace_call& call);
  [[nodiscard]] std::shared_ptr<traced_process> process_of(pid_t tid) const;
  driven_thread* find_owner(const child_report& peeked);
  bool serve_thread(pid_t tid);
  void serve_held();
  void remove(pid_t tid, std::uint64_t ring_status);

  driving_context context_;
  std::map<pid_t, std::unique_ptr<driven_thread>> threads_;
  unsigned rounds_ = 0;
  pid_t last_reported_ = 0;
};

}  // namespace bts::emulation
