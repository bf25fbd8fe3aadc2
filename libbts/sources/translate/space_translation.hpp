// SPDX-License-Identifier: MIT
#pragma once

#include <map>
#include <memory>

#include "sources/translate/code_cache.hpp"
#include "sources/translate/handler_detour.hpp"
#include "sources/translate/syscall_rules.hpp"
#include "sources/translate/thread_buffer.hpp"

namespace bts::translate {

// All that the translator has in one address space: the arena, the code, and a buffer for each
// thread that has run there.
class space_translation final : public space_extension {
 public:
  // The space's translation, which is set up through `thread` if it has none.
  static result<std::shared_ptr<space_translation>> of(traced_thread& thread);

  space_translation(std::unique_ptr<arena> memory, address_space& space);

  [[nodiscard]] arena& memory() const { return *memory_; }
  code_cache& cache() { return cache_; }
  handler_detour& detour() { return detour_; }
  // Whether each thread of the space has been added.
  [[nodiscard]] bool has_all_of(const address_space& space) const {
    return buffers_.size() == space.threads.size();
  }

  result<thread_buffer*> add_thread(traced_thread& thread, record_log& log);
  void remove_thread(const record_log& log) { buffers_.erase(&log); }

  // Gives translated code the table of timed calls, if there is one. Without it, tripwires trap.
  void share_call_table(traced_thread& thread);
  // Makes sure that another region fits.
  void make_room(traced_thread& thread);
  // Whether a system call would map over the arena, or change it.
  [[nodiscard]] bool is_in_the_way(const system_call& call) const;
  // `thread` is about to install a seccomp filter, after which it has the policy `future`.
  void prepare_for(traced_thread& thread, const syscall_policy& future);
  // `thread` is about to set this limit on the address space.
  void keep_within(traced_thread& thread, std::uint64_t limit);
  // Once withdrawn, it is of no more use, and its buffers are gone.
  [[nodiscard]] bool is_withdrawn() const { return withdrawn_; }

  void code_found(address_range range, const file_identity& file) override {
    rules_.guard(range, file);
  }
  void code_changed(address_range range) override;
  void breakpoint_added(std::uint64_t address) override { cache_.set_breakpoint(address, true); }
  [[nodiscard]] std::uint64_t original_address(std::uint64_t address) const override;
  void stand_aside(traced_thread& thread) override { detour_.end(thread); }
  void withdraw(traced_thread& helper) override;

 private:
  std::unique_ptr<arena> memory_;
  code_tracker& code_;
  syscall_rules rules_;
  code_cache cache_;
  handler_detour detour_{memory_->address(cache_.gate().signals().enter_handler)};
  std::map<const record_log*, thread_buffer> buffers_;
  bool withdrawn_ = false;
  bool has_offered_call_table_ = false;
};

}  // namespace bts::translate
