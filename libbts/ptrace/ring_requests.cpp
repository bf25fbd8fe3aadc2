// SPDX-License-Identifier: MIT
#include "ptrace/ring_requests.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>

namespace bts::emulation {
namespace {

constexpr std::uint32_t record_bytes = sizeof(ptrace_bts_record);
constexpr std::uint32_t mode_flags = PTRACE_BTS_O_TRACE | PTRACE_BTS_O_SCHED | PTRACE_BTS_O_SIGNAL;
constexpr std::uint32_t source_flags = PTRACE_BTS_O_TRAP | PTRACE_BTS_O_HARDWARE;
// The stop's own departure and arrival must fit into half of the ring.
constexpr std::uint32_t least_capacity_with_schedule = 4;

// The module's sysctl, or its default.
std::uint64_t largest_ring_bytes() {
  const auto text = read_whole_file("/proc/sys/kernel/bts_max_size");
  return text ? std::strtoull(text->c_str(), nullptr, 10) : std::uint64_t{16} << 20;
}

// Copies `count` records to the caller, of which `sequence_of(n)` is the number of the nth.
template <typename Order>
bool copy_records(const request_ring& ring, std::uint64_t to, std::uint64_t count,
                  Order sequence_of) {
  std::array<ptrace_bts_record, 1024> batch;
  for (std::uint64_t done = 0; done < count; done += batch.size()) {
    const std::size_t part = std::min<std::uint64_t>(batch.size(), count - done);
    for (std::size_t i = 0; i < part; ++i) batch[i] = ring.at(sequence_of(done + i));
    if (!copy_to_caller(to + done * record_bytes, batch.data(), part * record_bytes)) return false;
  }
  return true;
}

// To a tracer, `trap` is the source that needs no help from the processor.
long status_request(const ring_feed& feed, const ptrace_call& call) {
  const ptrace_bts_config config{static_cast<__u32>(feed.ring()->state().capacity * record_bytes),
                                 feed.flags() | PTRACE_BTS_O_TRAP,
                                 static_cast<__u32>(feed.signal()), record_bytes};
  if (call.data < sizeof config) return -EIO;
  return copy_to_caller(call.address, &config, sizeof config) ? long{sizeof config} : -EFAULT;
}

long get_request(const request_ring& ring, const ptrace_call& call) {
  if (call.data >= ring.held()) return -EINVAL;
  const ptrace_bts_record& found = ring.at(ring.state().written - 1 - call.data);
  return copy_to_caller(call.address, &found, record_bytes) ? long{record_bytes} : -EFAULT;
}

long drain_request(ring_feed& feed, const ptrace_call& call) {
  const request_ring& ring = *feed.ring();
  const std::uint64_t count = ring.held();
  if (call.data / record_bytes < count) return -EIO;
  if (!copy_records(ring, call.address, count, [&](auto n) { return ring.state().oldest + n; })) {
    return -EFAULT;
  }
  feed.clear();
  return static_cast<long>(count);
}

long read_request(const request_ring& ring, const ptrace_call& call) {
  ptrace_bts_read read{};
  if (call.data < sizeof read) return -EIO;
  if (!copy_from_caller(&read, call.address, sizeof read)) return -EFAULT;
  read.oldest = ring.state().oldest;
  read.written = ring.state().written;
  read.lost = ring.state().lost;
  read.end = std::min(read.end, read.written);
  const std::uint64_t count = std::min(read.count, read.end - std::min(read.end, read.oldest));
  const bool copied =
      copy_records(ring, read.records, count, [&](auto n) { return read.end - 1 - n; }) &&
      copy_to_caller(call.address, &read, sizeof read);
  return copied ? static_cast<long>(count) : -EFAULT;
}

long open_request(ring_feed& feed, const ptrace_call& call) {
  if (call.address != 0 || call.data > feed.ring()->state().capacity) return -EINVAL;
  const long descriptor = feed.ring()->open(call.data);
  feed.update_counters();
  return descriptor;
}

}  // namespace

long read_config(const ptrace_call& call, ptrace_bts_config& config) {
  if (call.data < sizeof config) return -EIO;
  if (!copy_from_caller(&config, call.address, sizeof config)) return -EFAULT;
  if ((config.flags & ~(mode_flags | source_flags | PTRACE_BTS_O_ALLOC)) ||
      (config.flags & source_flags) == source_flags) {
    return -EINVAL;
  }
  if ((config.flags & PTRACE_BTS_O_SIGNAL) &&
      (config.signal == 0 || config.signal >= NSIG || config.signal == SIGKILL)) {
    return -EINVAL;
  }
  if (!(config.flags & PTRACE_BTS_O_ALLOC)) return 0;
  if (config.size > largest_ring_bytes()) return -E2BIG;
  return config.size != 0 && config.size < record_bytes ? -EINVAL : 0;
}

long apply_config(driven_thread& thread, const ptrace_bts_config& config) {
  ring_feed& feed = thread.feed();
  const request_ring* ring = feed.ring();
  const bool allocates = config.flags & PTRACE_BTS_O_ALLOC;
  if (allocates && config.size == 0) {
    thread.free_ring();
    return 0;
  }
  if (!allocates && ring == nullptr) return -EINVAL;
  if (config.flags & PTRACE_BTS_O_HARDWARE) return -EOPNOTSUPP;
  const auto capacity =
      static_cast<std::uint32_t>(allocates ? config.size / record_bytes : ring->state().capacity);
  const bool signals = config.flags & PTRACE_BTS_O_SIGNAL;
  if (signals && (config.flags & PTRACE_BTS_O_SCHED) && capacity < least_capacity_with_schedule) {
    return -EINVAL;
  }

  thread.stop_recording();
  std::unique_ptr<request_ring> replacement;
  if (ring == nullptr || ring->state().capacity != capacity) {
    replacement = request_ring::create(capacity, ring);
    if (!replacement) return -ENOMEM;
  }
  feed.configure(config.flags & mode_flags, signals ? static_cast<int>(config.signal) : 0,
                 std::move(replacement));
  return sizeof config;
}

long serve_ring_request(ring_feed& feed, const ptrace_call& call) {
  feed.catch_up();
  const request_ring& ring = *feed.ring();
  switch (call.request) {
    case PTRACE_BTS_STATUS:
      return status_request(feed, call);
    case PTRACE_BTS_SIZE:
      return static_cast<long>(ring.held());
    case PTRACE_BTS_GET:
      return get_request(ring, call);
    case PTRACE_BTS_CLEAR:
      feed.clear();
      return 0;
    case PTRACE_BTS_DRAIN:
      return drain_request(feed, call);
    case PTRACE_BTS_READ:
      return read_request(ring, call);
    default:
      return open_request(feed, call);
  }
}

}  // namespace bts::emulation
