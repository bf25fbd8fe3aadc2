// SPDX-License-Identifier: MIT
// Where a thread took a lock that it is known to hold.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include <bts/waits.hpp>

namespace bts {

class lock_finder {
 public:
  lock_finder(resolver& code, thread_id holder);

  // As thread_wait::taken_at, for the lock that `wait` is for.
  [[nodiscard]] std::vector<std::shared_ptr<const lock_site>> find(const thread_wait& wait) const;

  // A call that took a lock, which no later call seems to have released.
  struct open_lock {
    lock_site site;
    wait_kind kind = wait_kind::mutex;
    std::optional<std::uint64_t> address;  // If the code names it.
    lock_site other_site;  // Where the lock was taken if this one is that which was released.
  };

 private:
  std::vector<open_lock> in_history_;  // The latest first, as in the next.
  std::vector<open_lock> in_code_;
  bool has_whole_history_ = false;
};

}  // namespace bts
