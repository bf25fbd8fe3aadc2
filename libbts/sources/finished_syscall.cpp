// SPDX-License-Identifier: MIT
#include "sources/finished_syscall.hpp"

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

namespace bts {

bool is_noteworthy(const system_call& call, long returned) {
  constexpr long first_restart_code = 512;
  // These give back a register of the interrupted code, or have no number that could be named.
  if (call.number == SYS_rt_sigreturn || (call.number < 0 && !call.is_32_bit)) return false;
  if (returned < 0) return returned > -first_restart_code;
  const auto descriptor = static_cast<int>(call.arguments[0]);
  return returned > 0 && (call.number == SYS_write || call.number == SYS_writev) &&
         (descriptor == STDOUT_FILENO || descriptor == STDERR_FILENO);
}

bytes read_output(const system_call& call, std::uint64_t written, const process_memory& memory) {
  bytes output(std::min<std::uint64_t>(written, most_output_bytes));
  std::uint64_t to_skip = written - output.size();
  std::size_t filled = 0;
  const auto take = [&](std::uint64_t address, std::uint64_t size) {
    const std::uint64_t skipped = std::min(to_skip, size);
    const std::size_t count = std::min<std::uint64_t>(size - skipped, output.size() - filled);
    to_skip -= skipped;
    filled += memory.read(address + skipped, std::span(output).subspan(filled, count)).size();
  };
  if (call.number == SYS_write) {
    take(call.arguments[1], written);
  } else {
    const std::uint64_t pieces = std::min<std::uint64_t>(call.arguments[2], IOV_MAX);
    for (std::uint64_t i = 0; i < pieces && filled < output.size(); ++i) {
      const auto piece = memory.read_value<iovec>(call.arguments[1] + i * sizeof(iovec));
      if (piece) take(reinterpret_cast<std::uint64_t>(piece->iov_base), piece->iov_len);
    }
  }
  output.resize(filled);
  return output;
}

}  // namespace bts
