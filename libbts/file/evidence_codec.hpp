// SPDX-License-Identifier: MIT
// The two long lists in a thread's evidence: the words of a stack, and the records before a fault.
#pragma once

#include <functional>
#include <vector>

#include <bts/evidence.hpp>

#include "file/wire.hpp"

namespace bts::file {

// Asks whether so many more bytes of memory may be used.
using memory_grant = std::function<bool(std::uint64_t size)>;

bytes pack_items(const std::vector<stack_word>& words);
bytes pack_items(const history& records);

// False if the bytes are malformed, or the memory is refused.
bool unpack_items(byte_view packed, std::vector<stack_word>& words, const memory_grant& may_use);
bool unpack_items(byte_view packed, history& records, const memory_grant& may_use);

}  // namespace bts::file
