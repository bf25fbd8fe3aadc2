// SPDX-License-Identifier: MIT
#pragma once

#include <memory>
#include <string>
#include <vector>

#include <bts/resolver.hpp>

#include "records/record_ring.hpp"

namespace bts::test {

inline constexpr thread_id only_thread{0};

// One thread's trace, written by hand. Its code has no file: save() gives it bytes, and name()
// gives it symbols.
class built_trace final : public trace {
 public:
  explicit built_trace(std::uint64_t capacity = 1 << 20)
      : ring_(std::make_shared<record_ring>(capacity)) {}

  [[nodiscard]] std::vector<thread_info> threads() const override {
    return {{.id = only_thread, .pid = 1, .tid = 1, .is_32_bit = is_32_bit}};
  }
  [[nodiscard]] history records(thread_id) const override { return history(ring_); }
  [[nodiscard]] std::span<const event> events(thread_id) const override { return events_; }

  [[nodiscard]] sequence_number now() const { return ring_->held().total; }
  void add(const record& entry) { ring_->append({&entry, 1}); }
  void go(std::uint64_t from, std::uint64_t to, branch_kind kind = branch_kind::unknown) {
    add(branch{from, to, kind});
  }
  void happen(decltype(event::what) what) { events_.push_back({now(), std::move(what)}); }

  // `doubt` is how many of the latest records the change may have preceded.
  void map(const code_mapping& mapping, std::uint64_t doubt = 0) {
    happen(code_mapped{std::make_shared<code_mapping>(mapping), now() - doubt});
  }
  void map(std::uint64_t start, std::uint64_t end, std::string path = {}, std::uint64_t doubt = 0) {
    map({.start = start, .end = end, .path = std::move(path)}, doubt);
  }
  void unmap(std::uint64_t start, std::uint64_t end, std::uint64_t doubt = 0) {
    happen(code_unmapped{start, end, now() - doubt});
  }
  void save(std::uint64_t address, bytes code, std::uint64_t doubt = 0) {
    happen(code_saved{std::make_shared<code_copy>(code_copy{address, std::move(code)}),
                      now() - doubt});
  }
  void name(const std::string& perf_map_line) { names_ += perf_map_line + "\n"; }

  [[nodiscard]] resolver make_resolver() const {
    return resolver(*this, {.jit_map = [this](pid_t) { return std::string_view(names_); }});
  }

  bool is_32_bit = false;

 private:
  std::shared_ptr<record_ring> ring_;
  std::vector<event> events_;
  std::string names_;
};

}  // namespace bts::test
