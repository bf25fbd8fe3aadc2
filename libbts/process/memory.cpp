// SPDX-License-Identifier: MIT
#include "process/memory.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cstring>

#include "support/errors.hpp"
#include "support/proc_files.hpp"

namespace bts {
namespace {

unique_fd open_memory_of(pid_t tid) {
  return unique_fd(open(proc_path(tid, "mem").c_str(), O_RDWR | O_CLOEXEC));
}

}  // namespace

result<void> process_memory::open(pid_t tid) {
  file_ = open_memory_of(tid);
  opened_through_ = tid;
  if (file_) return {};
  error failure = errno_error("can't open the memory of process " + std::to_string(tid));
  if (failure.code == error_code::permission_denied) {
    failure.remedy = "it is not dumpable, so tracing it takes CAP_SYS_PTRACE";
  }
  return failure;
}

void process_memory::remove_thread(const tracee& thread) {
  if (threads_.erase(&thread) != 0 && thread.tid() == opened_through_) opened_through_ = 0;
}

// The old descriptor is kept if there is no better: it still reaches all that is not protected.
int process_memory::descriptor() const {
  if (opened_through_ == 0 && file_ && !threads_.empty()) {
    opened_through_ = (*threads_.begin())->tid();
    if (unique_fd renewed = open_memory_of(opened_through_)) file_ = std::move(renewed);
  }
  return file_.get();
}

// An address that is not mapped gives an error, and a space that is gone the end of the file.
bool process_memory::is_in_use() const {
  std::uint8_t byte = 0;
  return pread(descriptor(), &byte, 1, 0) != 0;
}

std::span<std::uint8_t> process_memory::read(std::uint64_t address,
                                             std::span<std::uint8_t> out) const {
  const ssize_t count = pread(descriptor(), out.data(), out.size(), static_cast<off_t>(address));
  return out.first(count < 0 ? 0 : count);
}

result<void> process_memory::write(std::uint64_t address,
                                   std::span<const std::uint8_t> data) const {
  std::size_t done = std::max<ssize_t>(
      pwrite(descriptor(), data.data(), data.size(), static_cast<off_t>(address)), 0);
  if (done < data.size()) done += poke(address + done, data.subspan(done));
  if (done == data.size()) return {};
  return make_error(error_code::not_found, "can't write to memory at " + hex(address + done));
}

std::size_t process_memory::poke(std::uint64_t address, std::span<const std::uint8_t> data) const {
  const auto stopped = std::ranges::find_if(
      threads_, [](const tracee* thread) { return thread->is_held() && !thread->was_killed(); });
  if (stopped == threads_.end()) return 0;
  const tracee& thread = **stopped;
  std::size_t done = 0;
  while (done < data.size()) {
    // Aligned words never reach into another page.
    std::uint64_t word = 0;
    const std::size_t skipped = (address + done) % sizeof word;
    const std::size_t count = std::min(sizeof word - skipped, data.size() - done);
    const std::uint64_t at = address + done - skipped;
    if (!thread.request(PTRACE_PEEKTEXT, at, &word, "read the memory of")) break;
    std::memcpy(reinterpret_cast<std::uint8_t*>(&word) + skipped, &data[done], count);
    if (!thread.request(PTRACE_POKETEXT, at, word, "write to") || thread.was_killed()) break;
    done += count;
  }
  return done;
}

}  // namespace bts
