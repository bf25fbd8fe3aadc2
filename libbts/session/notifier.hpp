// SPDX-License-Identifier: MIT
#pragma once

#include <set>
#include <vector>

#include <bts/session.hpp>

#include "session/thread_table.hpp"
#include "support/unique_fd.hpp"

namespace bts {

// The queue behind session::take_notifications(), and the descriptor that tells a caller's event
// loop when to call that or session::poll().
class notifier {
 public:
  explicit notifier(const thread_table& table) : table_(table) {}

  result<int> descriptor();
  // poll() empties the descriptor before it looks for statuses, and afterwards says whether it may
  // have left some.
  void consume_child_signals() const;
  void set_statuses_may_wait(bool may_wait);

  // For a source whose rings reach the watermark without stopping their threads.
  void watch_ring(const thread_state& thread);
  void unwatch_ring(const thread_state& thread) const;

  void notify(notification news);
  std::vector<notification> take();

 private:
  bool add_to_poll_set(int descriptor, std::uint64_t tag);
  void update_wakeup() const;

  const thread_table& table_;
  unique_fd poll_set_;
  unique_fd child_signals_;
  unique_fd wakeup_;  // Readable while there is work that no other descriptor stands for.
  bool statuses_may_wait_ = false;
  std::vector<notification> queue_;
  std::set<thread_id> at_watermark_;  // Those that the queue has already.
};

}  // namespace bts
