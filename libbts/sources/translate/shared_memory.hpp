// SPDX-License-Identifier: MIT
// Getting memory that both the tracer and a traced process have mapped.
#pragma once

#include <cstdint>
#include <utility>

#include "sources/traced_thread.hpp"

namespace bts::translate {

// A part of the shared memory, as the tracer sees it. The tracer's children don't inherit it.
class shared_view {
 public:
  shared_view(std::uint8_t* data, std::uint64_t size) : data_(data), size_(size) {}
  shared_view(shared_view&& other) noexcept
      : data_(other.data_), size_(std::exchange(other.size_, 0)) {}
  shared_view& operator=(shared_view&& other) noexcept;
  ~shared_view() { truncate(0); }

  [[nodiscard]] std::uint8_t* data() const { return data_; }
  [[nodiscard]] std::uint64_t size() const { return size_; }

  // A view of the `bytes` that follow this one's. It takes no descriptor.
  [[nodiscard]] result<shared_view> map_following(std::uint64_t bytes) const;
  // Unmaps all but the first `bytes`.
  void truncate(std::uint64_t bytes);
  // Moves the last page to a view of its own.
  shared_view split_last_page();

 private:
  std::uint8_t* data_;
  std::uint64_t size_;
};

struct sharing_request {
  std::uint64_t address;       // In the process.
  std::uint64_t mapped_bytes;  // What both map at first.
  std::uint64_t total_bytes;   // How far the mappings can be stretched.
};

// Maps new memory into the process, for reading and executing, and into the tracer. Its size can
// never change, and neither side keeps a descriptor for it.
//
// It is a memfd where that can be had. Otherwise it is a System V segment, which takes no
// descriptor even for a moment, and is not bound by the limit on the size of files.
result<shared_view> share_memory(traced_thread& thread, injector& calls,
                                 const sharing_request& wanted);
// The same with a memfd only, whose mapping is left in the injector's queue.
result<shared_view> queue_sharing(traced_thread& thread, injector& calls,
                                  const sharing_request& wanted);

// Memory that only `view` can write, whoever opens `file`.
struct read_only_memory {
  unique_fd file;
  shared_view view;
};
result<read_only_memory> make_read_only_memory(std::uint64_t size);

// Whether the thread's seccomp filters leave one of the two ways open.
bool may_share_memory(const traced_thread& thread);

}  // namespace bts::translate
