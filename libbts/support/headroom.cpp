// SPDX-License-Identifier: MIT
#include "support/headroom.hpp"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <array>

#include "support/errors.hpp"
#include "support/unique_fd.hpp"

namespace bts {

error out_of_memory() {
  error failure = errno_error("the tracer has run out of memory", ENOMEM);
  failure.remedy = "raise its limit (ulimit -v), or ask for a smaller ring";
  return failure;
}

result<void> check_headroom() {
  constexpr std::size_t spare_bytes = std::size_t{16} << 20;
  rlimit limit{};
  if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
    void* spare = mmap(nullptr, spare_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (spare == MAP_FAILED) return out_of_memory();
    munmap(spare, spare_bytes);
  }

  std::array<unique_fd, 8> spare;
  for (unique_fd& descriptor : spare) {
    descriptor =
        unique_fd(spare[0] ? fcntl(spare[0].get(), F_DUPFD_CLOEXEC, 0) : eventfd(0, EFD_CLOEXEC));
    if (descriptor || (errno != EMFILE && errno != ENFILE)) continue;
    error failure = errno_error("the tracer has run out of descriptors");
    failure.remedy = "it needs two for each process: raise its limit (ulimit -n)";
    return failure;
  }
  return {};
}

}  // namespace bts
