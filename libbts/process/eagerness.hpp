// SPDX-License-Identifier: MIT
#pragma once

namespace bts {

// For one round of polling for a stop that is only microseconds away: offers the processor to
// others, and returns true. Where they have lately taken that offer and kept the processor for
// long, it returns false at once. The caller should then block, since the scheduler favours a
// thread that wakes up over one that has yielded.
bool yield_unless_crowded();

}  // namespace bts
