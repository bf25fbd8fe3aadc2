// SPDX-License-Identifier: MIT
#pragma once

#include <sys/types.h>

#include <cstdint>

#include <bts/error.hpp>

namespace bts {

// Makes one of the module's requests, and explains the failures that they all share.
result<std::uint64_t> module_request(long number, pid_t tid, const void* address = nullptr,
                                     std::uint64_t data = 0);

}  // namespace bts
