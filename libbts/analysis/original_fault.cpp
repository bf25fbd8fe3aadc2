// SPDX-License-Identifier: MIT
#include "analysis/original_fault.hpp"

#include <sys/wait.h>

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "analysis/machinery.hpp"
#include "records/thread_evidence.hpp"

namespace bts {
namespace {

// A trace from before there was evidence has only the events, and only those that the ring holds.
std::vector<std::shared_ptr<const handled_fault>> faults_among_events(const trace& source,
                                                                      thread_id thread) {
  std::vector<std::shared_ptr<const handled_fault>> faults;
  std::shared_ptr<handled_fault> newest;
  for (const event& each : source.events(thread)) {
    if (const auto* signal = std::get_if<signal_delivered>(&each.what);
        signal && signal->handler != 0 && is_fault(*signal)) {
      newest = std::make_shared<handled_fault>(handled_fault{thread, each.sequence, *signal});
      faults.push_back(newest);
    } else if (const auto* returned = std::get_if<signal_returned>(&each.what);
               returned && newest) {
      newest->outcome = returned->to == newest->signal.pc ? handler_outcome::returned
                                                          : handler_outcome::redirected;
      std::exchange(newest, nullptr)->returned_at = each.sequence;
    }
  }
  return faults;
}

// Many programs fault on purpose and recover, so a fault counts only if the end can be traced to
// it.
class fault_finder {
 public:
  fault_finder(const diagnosis::findings& found, const event* fatal)
      : found_(found), fatal_(fatal) {
    const trace& source = found.code->source();
    faults_ = handled_faults(source, found.thread.id);
    if (faults_.empty()) faults_ = faults_among_events(source, found.thread.id);
  }

  // The oldest, since a handler may well crash in its turn.
  [[nodiscard]] std::optional<original_fault> find() const {
    for (const std::shared_ptr<const handled_fault>& fault : faults_)
      if (const std::optional<std::size_t> frames = frames_after(*fault))
        return original_fault{fault, *frames};
    return std::nullopt;
  }

 private:
  [[nodiscard]] std::optional<std::size_t> frames_after(const handled_fault& fault) const {
    if (fault.outcome == handler_outcome::returned)
      return comes_again(fault) ? std::optional<std::size_t>(0) : std::nullopt;
    const frame_list& frames = found_.frames;
    for (std::size_t index = frames.size(); index-- > 0;)
      if (handles(index, fault)) return end_of_chain(index);
    // The thread was killed between the handler's return and the kernel's.
    if (fault.outcome == handler_outcome::running && has_died_of(fault) && !fatal_ &&
        &fault == faults_.back().get() && !frames.empty() &&
        (name_at(*frames[0].at) == "__restore_rt" || frames[0].at->address == fault.signal.pc))
      return 0;
    // Go's last words name the instruction, if its panic was a fault's.
    if (fault.outcome == handler_outcome::redirected && fault.stack &&
        is_newest_redirected(fault) &&
        find_output(found_.code->source(), fmt::format(" pc={:#x}]", fault.signal.pc),
                    fault.thread))
      return frames.size();
    // With no stack to ask, a handler that has not returned is taken to be running.
    const bool is_out_of_sight =
        !found_.is_stack_complete && fault.sequence < found_.steps.range().oldest;
    if (fault.outcome == handler_outcome::running && fault.earlier_times == 0 && is_out_of_sight)
      return frames.size();
    return std::nullopt;
  }

  // The handler has put the default action back, and returned to the same instruction. If it has
  // also sent the signal to the whole process, that may have struck through another thread first.
  [[nodiscard]] bool comes_again(const handled_fault& fault) const {
    if (!fatal_) return fault.returned_at == found_.steps.range().total && has_died_of(fault);
    return fatal_->sequence == fault.returned_at &&
           std::get<signal_delivered>(fatal_->what).pc == fault.signal.pc;
  }

  [[nodiscard]] bool has_died_of(const handled_fault& fault) const {
    const thread_ended* end = found_.end;
    return end && !end->detached && WIFSIGNALED(end->wait_status) &&
           WTERMSIG(end->wait_status) == fault.signal.number;
  }

  [[nodiscard]] bool handles(std::size_t index, const handled_fault& fault) const {
    const backtrace_frame& frame = found_.frames[index];
    if (fault.outcome == handler_outcome::redirected)
      return turns_fault_into_panic(*frame.at) && is_newest_redirected(fault);
    if (frame.origin != frame_origin::signal) return false;
    if (frame.is_in_history && frame.since == fault.sequence) return true;
    return fault.outcome == handler_outcome::running && index + 1 < found_.frames.size() &&
           found_.frames[index + 1].at->address == fault.signal.pc;
  }

  [[nodiscard]] bool is_newest_redirected(const handled_fault& fault) const {
    return std::ranges::none_of(faults_, [&](const auto& other) {
      return other->outcome == handler_outcome::redirected && other->sequence > fault.sequence;
    });
  }

  [[nodiscard]] std::size_t end_of_chain(std::size_t index) const {
    while (index + 1 < found_.frames.size() &&
           found_.frames[index].origin == frame_origin::tail_call)
      ++index;
    return index + 1;
  }

  const diagnosis::findings& found_;
  const event* fatal_;
  std::vector<std::shared_ptr<const handled_fault>> faults_;
};

}  // namespace

std::optional<original_fault> find_original_fault(const diagnosis::findings& found,
                                                  const event* fatal) {
  return fault_finder(found, fatal).find();
}

}  // namespace bts
