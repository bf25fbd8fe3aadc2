// SPDX-License-Identifier: MIT
#include "process/memory.hpp"

#include <fcntl.h>

#include "support/errors.hpp"
#include "support/proc_files.hpp"

namespace bts {

result<void> process_memory::open(pid_t tid) {
  file_ = unique_fd(::open(proc_path(tid, "mem").c_str(), O_RDWR | O_CLOEXEC));
  if (file_) return {};
  error failure = errno_error("can't open the memory of process " + std::to_string(tid));
  if (failure.code == error_code::permission_denied) {
    failure.remedy = "it is not dumpable, so tracing it takes CAP_SYS_PTRACE";
  }
  return failure;
}

std::span<std::uint8_t> process_memory::read(std::uint64_t address,
                                             std::span<std::uint8_t> out) const {
  const ssize_t count = pread(file_.get(), out.data(), out.size(), static_cast<off_t>(address));
  return out.first(count < 0 ? 0 : count);
}

result<void> process_memory::write(std::uint64_t address,
                                   std::span<const std::uint8_t> data) const {
  const ssize_t count = pwrite(file_.get(), data.data(), data.size(), static_cast<off_t>(address));
  if (count == static_cast<ssize_t>(data.size())) return {};
  return make_error(error_code::not_found,
                    "can't write to memory at " + hex(address + (count < 0 ? 0 : count)));
}

}  // namespace bts
