// SPDX-License-Identifier: MIT
#include "ptrace/request_ring.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <string>

namespace bts::emulation {
namespace {

constexpr std::size_t counter_count = PTRACE_BTS_COUNTER_BRANCHES + 1;
constexpr const char* ring_file_name = "ptrace_bts";

std::string own_descriptor_path(int descriptor) {
  return "/proc/thread-self/fd/" + std::to_string(descriptor);
}

bool is_same_file(int one, int other) {
  struct stat first{};
  struct stat second{};
  return fstat(one, &first) == 0 && fstat(other, &second) == 0 && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}

void store_shared(__u64& word, std::uint64_t value) {
  __atomic_store_n(&word, value, __ATOMIC_RELEASE);
}

}  // namespace

request_ring::request_ring(void* memory, std::size_t size)
    : state_(static_cast<ptrace_bts_state*>(memory)), size_(size) {}

request_ring::~request_ring() {
  munmap(state_, size_);
}

std::unique_ptr<request_ring> request_ring::create(std::uint32_t capacity,
                                                   const request_ring* earlier) {
  const std::size_t map_size = page_size + page_ceiling(capacity * sizeof(ptrace_bts_record));
  const std::size_t size = map_size + sizeof(ptrace_bts_notice);
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  madvise(memory, size, MADV_DONTFORK);
  std::unique_ptr<request_ring> ring(new request_ring(memory, size));
  ptrace_bts_state& state = *ring->state_;
  state = {capacity, sizeof(ptrace_bts_record), page_size, map_size, counter_count};
  if (earlier == nullptr) return ring;

  state.written = earlier->state().written;
  state.oldest = state.written - std::min<std::uint64_t>(earlier->held(), capacity);
  state.lost = earlier->state().lost + (state.oldest - earlier->state().oldest);
  std::copy_n(&earlier->counter(0), counter_count, &ring->counter(0));
  for (std::uint64_t sequence = state.oldest; sequence < state.written; ++sequence) {
    ring->records()[sequence % capacity] = earlier->at(sequence);
  }
  return ring;
}

ptrace_bts_record* request_ring::records() const {
  return reinterpret_cast<ptrace_bts_record*>(reinterpret_cast<char*>(state_) + page_size);
}

__u64& request_ring::counter(std::size_t index) const {
  return reinterpret_cast<__u64*>(state_ + 1)[index];
}

ptrace_bts_notice& request_ring::notice() const {
  return *reinterpret_cast<ptrace_bts_notice*>(reinterpret_cast<char*>(state_) + state_->map_size);
}

template <typename Change>
void request_ring::update(Change change) {
  store_shared(state_->version, state_->version + 1);
  std::atomic_thread_fence(std::memory_order_release);
  change(*state_);
  store_shared(state_->version, state_->version + 1);
}

void request_ring::append(std::span<const ptrace_bts_record> oldest_first) {
  while (!oldest_first.empty()) {
    const std::size_t slot = state_->written % state_->capacity;
    const auto part =
        oldest_first.first(std::min<std::size_t>(oldest_first.size(), state_->capacity - slot));
    update([&](ptrace_bts_state& state) {
      const std::uint64_t overwritten = part.size() - std::min(part.size(), room());
      store_shared(state.oldest, state.oldest + overwritten);
      state.lost += overwritten;
      // A reader that sees a slot change also sees it given up.
      std::atomic_thread_fence(std::memory_order_release);
      std::ranges::copy(part, records() + slot);
      store_shared(state.written, state.written + part.size());
      counter(PTRACE_BTS_COUNTER_BRANCHES) +=
          std::ranges::count(part, PTRACE_BTS_BRANCH, &ptrace_bts_record::qualifier);
    });
    oldest_first = oldest_first.subspan(part.size());
  }
}

// The slots are given up before they count as written, since nothing is written to them.
void request_ring::skip(std::uint64_t branches) {
  if (branches == 0) return;
  update([&](ptrace_bts_state& state) {
    state.lost += held() + branches;
    store_shared(state.oldest, state.written + branches);
    store_shared(state.written, state.oldest);
    counter(PTRACE_BTS_COUNTER_BRANCHES) += branches;
  });
}

void request_ring::clear() {
  update([](ptrace_bts_state& state) { store_shared(state.oldest, state.written); });
}

void request_ring::set_usage(cpu_usage usage) {
  update([&](ptrace_bts_state& /*state*/) {
    counter(PTRACE_BTS_COUNTER_CPU_TIME) = usage.time_ns;
    counter(PTRACE_BTS_COUNTER_SWITCHES) = usage.context_switches;
  });
}

void request_ring::freeze(std::uint64_t status) {
  update([&](ptrace_bts_state& state) { store_shared(state.status, status); });
  notify();
}

// Few rings are ever opened, and a file for each would cost the tracer a descriptor for each
// thread.
long request_ring::move_to_file() {
  // Going past this limit would raise SIGXFSZ.
  rlimit file_size{};
  getrlimit(RLIMIT_FSIZE, &file_size);
  if (file_size.rlim_cur < size_) return -ENOMEM;
  unique_fd file(memfd_create(ring_file_name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file || ftruncate(file.get(), static_cast<off_t>(size_)) < 0) return -errno;
  void* memory = mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED) return -errno;
  madvise(memory, size_, MADV_DONTFORK);
  fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_FUTURE_WRITE | F_SEAL_SEAL);
  const std::uint64_t used_slots = std::min(state_->written, state_->capacity);
  std::memcpy(memory, state_, page_size + used_slots * sizeof(ptrace_bts_record));
  munmap(std::exchange(state_, static_cast<ptrace_bts_state*>(memory)), size_);
  file_ = std::move(file);
  return 0;
}

long request_ring::open(std::uint64_t watermark) {
  if (const long moved = file_ ? 0 : move_to_file(); moved < 0) return moved;
  unique_fd opened(::open(own_descriptor_path(file_.get()).c_str(), O_RDONLY | O_CLOEXEC));
  if (!opened) return -errno;
  lseek(opened.get(), 0, SEEK_END);
  std::erase_if(readers_, [&](const reader& closed) { return closed.descriptor == opened.get(); });
  readers_.push_back({opened.get(), watermark, state_->written});
  return opened.release();
}

std::uint64_t request_ring::watermark() const {
  std::uint64_t least = 0;
  for (const reader& each : readers_) {
    if (least == 0 || (each.watermark != 0 && each.watermark < least)) least = each.watermark;
  }
  return least;
}

void request_ring::notify() {
  const ptrace_bts_notice now{state_->written, state_->status};
  const ptrace_bts_notice last = notice();
  if (!file_ || (now.written == last.written && now.status == last.status)) return;
  const auto notice_offset = static_cast<off_t>(state_->map_size);
  std::erase_if(readers_,
                [&](const reader& each) { return !is_same_file(each.descriptor, file_.get()); });
  notice() = now;
  for (reader& each : readers_) {
    if (each.has_notice && lseek(each.descriptor, 0, SEEK_CUR) != notice_offset) {
      each.reported = last.written;
    }
    each.has_notice = now.status != PTRACE_BTS_LIVE ||
                      (each.watermark != 0 && now.written >= each.reported + each.watermark);
    if (each.has_notice) lseek(each.descriptor, notice_offset, SEEK_SET);
  }
}

bool request_ring::is_descriptor(int descriptor) {
  return fcntl(descriptor, F_GET_SEALS) > 0 &&
         read_link(own_descriptor_path(descriptor)) ==
             std::string("/memfd:") + ring_file_name + " (deleted)";
}

short request_ring::poll_events(int descriptor) {
  ptrace_bts_notice unread{};
  const off_t position = lseek(descriptor, 0, SEEK_CUR);
  if (pread(descriptor, &unread, sizeof unread, position) != sizeof unread) return 0;
  return unread.status == PTRACE_BTS_LIVE ? POLLIN : POLLIN | POLLHUP;
}

}  // namespace bts::emulation
