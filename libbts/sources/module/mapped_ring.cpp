// SPDX-License-Identifier: MIT
// The reader's half of the protocol in ptrace_bts.h.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>

#include <bts/requests.hpp>

#include "sources/module/request.hpp"
#include "support/errors.hpp"
#include "support/monotonic.hpp"
#include "support/unique_fd.hpp"

namespace bts {
namespace {

std::uint64_t load_shared(const __u64& value) {
  return __atomic_load_n(&value, __ATOMIC_ACQUIRE);
}

ring_status from_kernel_status(std::uint64_t status) {
  switch (status) {
    case PTRACE_BTS_LIVE:
      return ring_status::live;
    case PTRACE_BTS_EXITED:
      return ring_status::exited;
    case PTRACE_BTS_RESIZED:
      return ring_status::resized;
    default:
      return ring_status::detached;
  }
}

std::uint64_t nanoseconds_since(std::uint64_t start) {
  const std::uint64_t now = monotonic_ns();
  return now - std::min(start, now);
}

error explain_open_failure(error failure, std::uint64_t watermark) {
  if (failure.system_errno == EINVAL) {
    failure.code = error_code::invalid_argument;
    failure.message = "the watermark " + std::to_string(watermark) + " exceeds the ring's capacity";
  } else if (failure.system_errno == EMFILE || failure.system_errno == ENFILE) {
    failure.code = error_code::limit_exceeded;
    failure.message = "no file descriptor is left for the ring";
    failure.remedy = "raise 'ulimit -n'";
  }
  return failure;
}

}  // namespace

class mapped_ring::mapping final : public record_store {
 public:
  mapping(unique_fd fd, const void* memory, std::size_t size)
      : fd_(std::move(fd)), page_(static_cast<const ptrace_bts_state*>(memory)), size_(size) {}
  mapping(const mapping&) = delete;
  mapping& operator=(const mapping&) = delete;
  ~mapping() override { munmap(const_cast<ptrace_bts_state*>(page_), size_); }

  [[nodiscard]] int descriptor() const { return fd_.get(); }
  void close_descriptor() { fd_.reset(); }

  [[nodiscard]] std::span<const ptrace_bts_record> slots() const {
    return {at<ptrace_bts_record>(page_->ring_offset), page_->capacity};
  }

  [[nodiscard]] ring_state state() const {
    // Orders the caller's reads of slots() before those below.
    std::atomic_thread_fence(std::memory_order_acquire);
    while (true) {
      const std::uint64_t version = load_shared(page_->version);
      const ring_state values = unchecked_state();
      if (version % 2 == 0 && load_shared(page_->version) == version) return values;
      __builtin_ia32_pause();
    }
  }

  // `oldest` is read first, so it can't have passed `total`. It may lag, which read() finds out.
  sequence_range held() override {
    const sequence_number oldest = load_shared(page_->oldest);
    const sequence_number total = load_shared(page_->written);
    return {total - std::min<std::uint64_t>(total - oldest, page_->capacity), total};
  }

  void read(sequence_number first, std::span<record> out) override {
    const sequence_number end = std::clamp(load_shared(page_->written), first, first + out.size());
    std::ranges::fill(out.subspan(end - first), gap{});
    out = out.first(end - first);

    const std::span ring = slots();
    for (std::size_t done = 0; done < out.size();) {
      const std::size_t slot = (first + done) % ring.size();
      const std::size_t run = std::min(out.size() - done, ring.size() - slot);
      record* to = &out[done];
      for (const ptrace_bts_record& raw : ring.subspan(slot, run)) *to++ = from_kernel(raw);
      done += run;
    }
    // The writer gives a slot up before it writes there, so this finds every torn copy.
    std::atomic_thread_fence(std::memory_order_acquire);
    const sequence_number oldest =
        std::clamp(load_shared(page_->oldest), first, first + out.size());
    std::ranges::fill(out.first(oldest - first), gap{gap_reason::overwritten});
  }

 private:
  template <typename T>
  [[nodiscard]] const T* at(std::size_t offset) const {
    return reinterpret_cast<const T*>(reinterpret_cast<const char*>(page_) + offset);
  }

  [[nodiscard]] std::uint64_t counter(std::size_t index) const {
    if (index >= page_->counter_count) return 0;
    return load_shared(at<__u64>(PTRACE_BTS_COUNTERS_OFFSET)[index]);
  }

  [[nodiscard]] ring_state unchecked_state() const {
    const std::uint64_t arrived = load_shared(page_->arrived);
    return {
        .status = from_kernel_status(load_shared(page_->status)),
        .held = {load_shared(page_->oldest), load_shared(page_->written)},
        .lost = load_shared(page_->lost),
        .branches = counter(PTRACE_BTS_COUNTER_BRANCHES),
        .cpu_time_ns =
            counter(PTRACE_BTS_COUNTER_CPU_TIME) + (arrived != 0 ? nanoseconds_since(arrived) : 0),
        .context_switches = counter(PTRACE_BTS_COUNTER_SWITCHES),
    };
  }

  unique_fd fd_;
  const ptrace_bts_state* page_;
  std::size_t size_;
};

result<mapped_ring> kernel_ring::open(std::uint64_t watermark) const {
  const auto opened = module_request(PTRACE_BTS_OPEN, tid_, nullptr, watermark);
  if (!opened) return explain_open_failure(opened.error(), watermark);
  unique_fd fd(static_cast<int>(*opened));

  // The state page says how large the whole is.
  void* memory = mmap(nullptr, sizeof(ptrace_bts_state), PROT_READ, MAP_SHARED, fd.get(), 0);
  if (memory == MAP_FAILED) return errno_error("cannot map the ring");
  const std::size_t size = static_cast<const ptrace_bts_state*>(memory)->map_size;
  munmap(memory, sizeof(ptrace_bts_state));
  memory = mmap(nullptr, size, PROT_READ, MAP_SHARED, fd.get(), 0);
  if (memory == MAP_FAILED) return errno_error("cannot map the ring");
  return mapped_ring(std::make_shared<mapped_ring::mapping>(std::move(fd), memory, size));
}

ring_state mapped_ring::state() const {
  return mapping_->state();
}

history mapped_ring::records() const {
  return history(mapping_);
}

void mapped_ring::read(sequence_number first, std::span<record> out) const {
  mapping_->read(first, out);
}

std::span<const ptrace_bts_record> mapped_ring::slots() const {
  return mapping_->slots();
}

void mapped_ring::close_descriptor() {
  mapping_->close_descriptor();
}

int mapped_ring::descriptor() const {
  return mapping_->descriptor();
}

std::optional<ring_status> mapped_ring::take_notice() const {
  ptrace_bts_notice news{};
  if (::read(descriptor(), &news, sizeof news) != sizeof news) return std::nullopt;
  return from_kernel_status(news.status);
}

}  // namespace bts
