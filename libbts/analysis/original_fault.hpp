// SPDX-License-Identifier: MIT
// Finding the fault behind a thread's end, when a crash handler has run in between.
#pragma once

#include <memory>
#include <optional>

#include <bts/evidence.hpp>

#include "analysis/findings.hpp"

namespace bts {

struct original_fault {
  std::shared_ptr<const handled_fault> fault;
  std::size_t handler_frames = 0;  // How many of the last stack's frames came after it.
};

// `found` has the thread's last stack, and `fatal` is the signal that ended it, if one did.
std::optional<original_fault> find_original_fault(const diagnosis::findings& found,
                                                  const event* fatal);

}  // namespace bts
