// SPDX-License-Identifier: MIT
// How a process can change code that is mapped read-only, with no call that names its address.
#pragma once

#include <set>
#include <vector>

#include "support/proc_files.hpp"

namespace bts {

struct code_writers {
  // It has a /proc/PID/mem open for writing.
  bool reach_all_memory = false;
  // It is not dumpable and we lack privilege, so its descriptors may be anything.
  bool are_hidden = false;
  // A private mapping shows what is written to its file, in each page that was not written itself.
  std::set<file_identity> files;

  [[nodiscard]] bool can_write(const file_identity& file) const;
};

// Through any of the process's descriptors and shared mappings.
code_writers find_code_writers(pid_t tid, const std::vector<maps_entry>& maps);
// Through one descriptor.
code_writers find_code_writers(pid_t tid, int descriptor);

// Whether a private mapping has pages that were written, and so no longer are those of its file.
bool has_edited_pages(pid_t tid, address_range range);

}  // namespace bts
