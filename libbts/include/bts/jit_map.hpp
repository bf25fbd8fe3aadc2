// SPDX-License-Identifier: MIT
// The names that JIT compilers leave for perf.
#pragma once

#include <sys/types.h>

#include <memory>
#include <string>

#include <bts/error.hpp>
#include <bts/export.h>

namespace bts {

// The text of /tmp/perf-PID.map, for a process that runs as `owner`.
//
// Anyone can plant a file there, so it fails with permission_denied if that is a link, is not a
// regular file or belongs to someone else. Also not_found, limit_exceeded or system.
BTS_API result<std::string> read_jit_map(pid_t pid, uid_t owner);

// Reads the maps of traced processes, also those in a container or with a /tmp of their own. A map
// is wanted when its process has ended, and by then /proc no longer tells where it is.
class BTS_API jit_map_reader {
 public:
  jit_map_reader();
  jit_map_reader(jit_map_reader&&) noexcept;
  jit_map_reader& operator=(jit_map_reader&&) noexcept;
  ~jit_map_reader();

  // Remembers the user of a live process, its /tmp, and the id that it knows itself by. Call it
  // whenever the process maps code without a file: a server may give up root before it compiles.
  void note(pid_t pid);
  // Fails as read_jit_map(). A process that is gone, and was never noted, is taken to have had our
  // /tmp, and the user of the first that was noted.
  result<std::string> read(pid_t pid);
  void forget(pid_t pid);

 private:
  struct BTS_LOCAL implementation;
  std::unique_ptr<implementation> state_;
};

}  // namespace bts
