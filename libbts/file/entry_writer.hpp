// SPDX-License-Identifier: MIT
// Collects entries for the next chunk.
#pragma once

#include <memory>
#include <string_view>
#include <unordered_map>

#include "file/entries.hpp"
#include "file/wire.hpp"

namespace bts::file {

class entry_writer {
 public:
  void add(const run_info& run);
  void add(const thread_entry& thread);
  void add(thread_id thread, const event& happened);
  void add_evidence(thread_id thread, const thread_evidence& evidence);
  void add_jit_map(pid_t pid, std::string_view contents);

  [[nodiscard]] byte_view pending() const { return pending_; }
  void clear_pending() { pending_.clear(); }

 private:
  class field_writer;

  struct stored_object {
    std::weak_ptr<const void> alive;  // Once it is not, another object may have its address.
    std::uint64_t number = 0;
  };

  template <typename Object>
  std::uint64_t store_once(const std::shared_ptr<const Object>& object);
  void forget_dead_objects();

  bytes pending_;
  std::unordered_map<const void*, stored_object> objects_;
  std::uint64_t object_count_ = 0;
  std::size_t objects_after_sweep_ = 0;
};

}  // namespace bts::file
