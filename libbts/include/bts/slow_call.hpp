// SPDX-License-Identifier: MIT
// The call that a snapshot was taken for.
#pragma once

#include <bts/durations.hpp>
#include <bts/export.h>
#include <bts/resolver.hpp>
#include <bts/trigger.hpp>

namespace bts {

// From the entry of a trigger_kind::slow_call to its return, as far as the thread's records reach.
BTS_API time_breakdown breakdown_of(resolver& code, const fired_trigger& slow_call);

}  // namespace bts
