// SPDX-License-Identifier: MIT
// The tool's own memory and descriptors: having enough, and ending well when they run out.
#pragma once

#include <sys/resource.h>

#include <new>

#include <bts/error.hpp>

#include "support/errors.hpp"

namespace bts::tool {

// Sets aside the memory that detaching and saving the trace will need, and raises the soft limit on
// descriptors, of which a session holds some for each process.
//
// The first allocation that fails gets half of the memory, and so most often succeeds after all.
// The session then finishes what it was doing, and is in good order when the recording is ended.
//
// There may be one at a time. It stays in force until release().
class reserves {
 public:
  reserves();

  // Gives a forked child the limit that this process was started with.
  void restore_inherited_limit() const;

  // Fails once memory has run out.
  static result<void> status();
  // Frees the memory.
  static void release();

 private:
  rlimit inherited_descriptors_{};
};

// Runs `work`, which returns a result, and turns a lack of memory into its error.
template <typename Work>
auto within_memory(Work work) -> decltype(work()) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    reserves::release();
    return out_of_memory();
  }
}

}  // namespace bts::tool
