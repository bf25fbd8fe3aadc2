// SPDX-License-Identifier: MIT
#include "requester.hpp"

#include <poll.h>
#include <ptrace_bts.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>

namespace bts::stress {
namespace {

constexpr std::size_t page = 4096;
constexpr std::size_t record_size = sizeof(ptrace_bts_record);
constexpr std::size_t writable_size = 64 * page;
constexpr std::uint64_t huge = ~std::uint64_t{0};

// No subject jumps to the kernel's half of the address space.
void check_records(const void* records, long count) {
  for (long i = 0; i < count; ++i) {
    ptrace_bts_record record;
    std::memcpy(&record, static_cast<const char*>(records) + i * record_size, record_size);
    const bool is_schedule =
        record.qualifier == PTRACE_BTS_TASK_ARRIVES || record.qualifier == PTRACE_BTS_TASK_DEPARTS;
    const bool is_known =
        record.qualifier >= PTRACE_BTS_BRANCH && record.qualifier <= PTRACE_BTS_GAP;
    if (!is_known || ((record.branch.from | record.branch.to) >> 63) != 0 ||
        (is_schedule && record.sched.zero != 0)) {
      fail("bad record %llu %llx %llx", record.qualifier, record.branch.from, record.branch.to);
    }
  }
}

}  // namespace

requester::requester(std::uint64_t seed, bool allocates)
    : random_(seed),
      allocates_(allocates),
      arena_(static_cast<char*>(mmap(nullptr, writable_size + 2 * page, PROT_READ | PROT_WRITE,
                                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))) {
  if (arena_ == MAP_FAILED) fail("mmap: %m");
  mprotect(arena_ + writable_size, page, PROT_READ);
  mprotect(arena_ + writable_size + page, page, PROT_NONE);
}

// Any request may also meet a dead or unconfigured thread (ESRCH), or no module (EIO). Those
// don't count.
long requester::send(pid_t thread, int request, void* address, std::uint64_t data,
                     std::initializer_list<int> errors) {
  const long result = syscall(SYS_ptrace, request, thread, address, data);
  if (result >= 0) {
    if (request > PTRACE_BTS_OPEN) fail("the unknown request %d succeeded", request);
    board->note(static_cast<occurrence>(request - PTRACE_BTS_CONFIG));
  } else if (std::find(errors.begin(), errors.end(), errno) != errors.end()) {
    board->note(occurrence::refusal);
  } else if (errno != ESRCH && errno != EIO) {
    fail("request %d (%p, %#lx): %m", request, address, data);
  } else {
    return result;
  }
  ++board->requests;
  return result;
}

// Somewhere that `size` bytes can't be written, or only some of them.
void* requester::bad_place(std::size_t size) {
  char* const end = arena_ + writable_size;
  return random_.pick<void*>(
      {nullptr, end, end + page, end + page - 8, end - std::min(size / 2, writable_size),
       reinterpret_cast<void*>(huge - 7), reinterpret_cast<void*>(0x8000'0000'0000'0000)});
}

void* requester::place(std::size_t size) {
  if (random_.one_in(6)) return bad_place(size);
  return arena_ + (random_.one_in(4) ? random_.below(page) : 0);
}

std::uint64_t requester::size_near(std::uint64_t right) {
  if (!random_.one_in(6)) return right;
  return random_.pick<std::uint64_t>(
      {0, 1, right - 1, right + 1, 1UL << 31, (1UL << 32) + right, 1UL << 63, huge, random_.any()});
}

void requester::config(pid_t thread, void* address, std::uint64_t size) {
  send(thread, PTRACE_BTS_CONFIG, address, size,
       {EFAULT, EINVAL, E2BIG, ENOMEM, EOPNOTSUPP, EBUSY});
}

void requester::start_tracing(pid_t thread) {
  if (!allocates_) return;
  const std::uint32_t options = (random_.any() & (PTRACE_BTS_O_SCHED | PTRACE_BTS_O_SIGNAL)) |
                                random_.pick({0, PTRACE_BTS_O_TRAP, PTRACE_BTS_O_HARDWARE});
  const auto records = random_.pick<std::uint32_t>({16, 500, 6200});
  ptrace_bts_config wanted{static_cast<std::uint32_t>(records * record_size),
                           PTRACE_BTS_O_ALLOC | PTRACE_BTS_O_TRACE | options, SIGUSR2, 0};
  config(thread, &wanted, sizeof wanted);
}

void requester::keep_tracing(pid_t thread) {
  if (send(thread, PTRACE_BTS_SIZE, nullptr, 0, {}) < 0) start_tracing(thread);
}

void requester::random_config(pid_t thread) {
  const auto any = static_cast<std::uint32_t>(random_.any());
  ptrace_bts_config wanted{random_.pick<std::uint32_t>(
                               {0, 1, 23, 24, 25, 48, 4096, any % 20000, 200'000, ~0U, 1U << 31}),
                           random_.one_in(10) ? any : any & 0x3f,
                           random_.pick<std::uint32_t>({SIGUSR2, SIGUSR2, SIGUSR2, 0, 65, ~0U}),
                           any};
  if (!allocates_) wanted.flags &= ~PTRACE_BTS_O_ALLOC;
  config(thread, random_.one_in(8) ? bad_place(sizeof wanted) : &wanted, size_near(sizeof wanted));
}

void requester::status(pid_t thread) {
  ptrace_bts_config config;
  void* const out = place(sizeof config);
  if (send(thread, PTRACE_BTS_STATUS, out, size_near(sizeof config), {EFAULT}) < 0) return;
  std::memcpy(&config, out, sizeof config);
  if (config.bts_size != record_size || config.size % record_size != 0) {
    fail("STATUS gave sizes %u and %u", config.size, config.bts_size);
  }
  if (config.flags & PTRACE_BTS_O_TRAP) board->note(occurrence::trap_source);
  if (config.flags & PTRACE_BTS_O_HARDWARE) board->note(occurrence::hardware_source);
}

void requester::get(pid_t thread) {
  void* const out = place(record_size);
  const std::uint64_t index = size_near(random_.below(20));
  if (send(thread, PTRACE_BTS_GET, out, index, {EFAULT, EINVAL}) < 0) return;
  if (index >= 1UL << 31) fail("GET accepted the index %#lx", index);
  check_records(out, 1);
}

void requester::drain(pid_t thread) {
  const std::uint64_t size = size_near(random_.pick({1, 16, 500, 10000}) * record_size);
  void* const out = place(size);
  const long count = send(thread, PTRACE_BTS_DRAIN, out, size, {EFAULT});
  if (count > 0 && static_cast<std::uint64_t>(count) > size / record_size) {
    fail("DRAIN put %ld records in %lu bytes", count, size);
  }
  check_records(out, count);
}

void requester::read_range(pid_t thread) {
  const std::uint64_t wanted = size_near(random_.below(600));
  void* const out = place(wanted * record_size);
  ptrace_bts_read range{reinterpret_cast<std::uint64_t>(out), wanted,
                        random_.one_in(2) ? huge : size_near(random_.below(5000))};
  if (random_.one_in(10)) {
    send(thread, PTRACE_BTS_READ, place(sizeof range), size_near(sizeof range), {EFAULT, EINVAL});
    return;
  }
  const long count = send(thread, PTRACE_BTS_READ, &range, size_near(sizeof range), {EFAULT});
  if (count < 0) return;
  const std::uint64_t available = range.end > range.oldest ? range.end - range.oldest : 0;
  if (range.oldest > range.written || range.end > range.written || range.lost > range.oldest ||
      static_cast<std::uint64_t>(count) != std::min(wanted, available)) {
    fail("READ of %lu gave %ld: end %llu, oldest %llu, written %llu, lost %llu", wanted, count,
         range.end, range.oldest, range.written, range.lost);
  }
  check_records(out, count);
}

void requester::open_ring(pid_t thread) {
  const long descriptor = send(thread, PTRACE_BTS_OPEN, random_.one_in(8) ? place(8) : nullptr,
                               size_near(random_.below(16)), {EINVAL, EMFILE, ENOMEM});
  if (descriptor >= 0) descriptors_.push_back(static_cast<int>(descriptor));
}

void requester::request(pid_t thread) {
  const std::uint64_t choice = random_.below(100);
  if (choice < 6) {
    random_config(thread);
  } else if (choice < 9) {
    start_tracing(thread);
  } else if (choice < 22) {
    status(thread);
  } else if (choice < 32) {
    send(thread, PTRACE_BTS_SIZE, place(0), size_near(0), {});
  } else if (choice < 60) {
    get(thread);
  } else if (choice < 63) {
    send(thread, PTRACE_BTS_CLEAR, place(0), size_near(0), {});
  } else if (choice < 72) {
    drain(thread);
  } else if (choice < 94) {
    read_range(thread);
  } else if (choice < 98) {
    open_ring(thread);
  } else {
    send(thread, PTRACE_BTS_OPEN + 1 + static_cast<int>(random_.below(16)), place(0), 0, {});
  }
}

// Some mappings are left for the tracer's exit to remove.
void requester::inspect_mapping(int descriptor) {
  const std::size_t size = random_.pick({page, 2 * page, 40 * page, std::size_t{1} << 32});
  const off_t offset = random_.pick<off_t>({0, 0, 0, page, off_t{1} << 44});
  if (mmap(nullptr, page, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0) != MAP_FAILED) {
    fail("the ring could be mapped for writing");
  }
  void* const mapping = mmap(nullptr, size, PROT_READ, MAP_SHARED, descriptor, offset);
  if (mapping == MAP_FAILED) return;
  board->note(occurrence::mapping);
  if (mprotect(mapping, page, PROT_READ | PROT_WRITE) == 0) fail("the ring could be made writable");
  if (offset == 0) {
    const auto* state = static_cast<const volatile ptrace_bts_state*>(mapping);
    const std::uint64_t oldest = state->oldest;
    if (state->record_size != record_size || size > state->map_size || oldest > state->written) {
      fail("a mapping of %zu bytes has a bad state page", size);
    }
  }
  if (!random_.one_in(4)) munmap(mapping, size);
}

void requester::use_descriptor() {
  if (descriptors_.empty()) return;
  const auto chosen = descriptors_.begin() + static_cast<long>(random_.below(descriptors_.size()));
  pollfd watched{*chosen, POLLIN, 0};
  switch (random_.below(4)) {
    case 0:
      poll(&watched, 1, random_.one_in(8) ? 1 : 0);
      break;
    case 1:
      if (read(*chosen, place(16), size_near(16)) > 16) fail("read gave more than one notice");
      break;
    case 2:
      inspect_mapping(*chosen);
      break;
    default:
      close(*chosen);
      descriptors_.erase(chosen);
  }
}

void requester::close_descriptors() {
  for (const int descriptor : descriptors_) close(descriptor);
  descriptors_.clear();
}

}  // namespace bts::stress
