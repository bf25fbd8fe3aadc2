// SPDX-License-Identifier: MIT
#include "support/errors.hpp"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <array>
#include <charconv>
#include <system_error>

#include "support/unique_fd.hpp"

namespace bts {
namespace {

error_code code_of(int number) {
  switch (number) {
    case EPERM:
    case EACCES:
      return error_code::permission_denied;
    case ENOENT:
    case ESRCH:
      return error_code::not_found;
    case EBUSY:
      return error_code::busy;
    default:
      return error_code::system;
  }
}

}  // namespace

std::string error::text() const {
  return remedy.empty() ? message : message + "; " + remedy;
}

error make_error(error_code code, std::string message, std::string remedy) {
  return {code, std::move(message), std::move(remedy), 0};
}

error errno_error(std::string_view action, int number) {
  const std::string cause = std::generic_category().message(number);
  return {code_of(number), std::string(action) + ": " + cause, {}, number};
}

bool is_shortage(const error& failure) {
  const int cause = failure.system_errno;
  return failure.code == error_code::system &&
         (cause == ENOMEM || cause == EMFILE || cause == ENFILE);
}

std::string hex(std::uint64_t value) {
  std::array<char, 18> text{'0', 'x'};
  return {text.data(), std::to_chars(&text[2], text.data() + text.size(), value, 16).ptr};
}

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

  constexpr rlim_t ample_descriptors = 512;
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) limit.rlim_cur = 0;
  std::array<unique_fd, 8> spare;
  for (unique_fd& descriptor : spare) {
    descriptor =
        unique_fd(spare[0] ? fcntl(spare[0].get(), F_DUPFD_CLOEXEC, 0) : eventfd(0, EFD_CLOEXEC));
    // The kernel gives out the lowest that is free, so most of those above it are free too.
    if (descriptor && static_cast<rlim_t>(descriptor.get()) + ample_descriptors < limit.rlim_cur)
      return {};
    if (descriptor || (errno != EMFILE && errno != ENFILE)) continue;
    error failure = errno_error("the tracer has run out of descriptors");
    failure.remedy = "it needs two for each process: raise its limit (ulimit -n)";
    return failure;
  }
  return {};
}

}  // namespace bts
