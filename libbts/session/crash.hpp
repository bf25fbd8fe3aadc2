// SPDX-License-Identifier: MIT
#pragma once

#include "sources/traced_thread.hpp"

namespace bts {

// For a thread at its exit stop.
std::shared_ptr<const crash_state> capture_crash(const traced_thread& thread);

}  // namespace bts
