// SPDX-License-Identifier: MIT
// The ways in which the remote protocol writes numbers and bytes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace bts::gdb {

std::string to_hex(std::string_view data);
std::optional<std::string> from_hex(std::string_view text);

// The whole of `text` as a hexadecimal number of at most 64 bits.
std::optional<std::uint64_t> parse_hex_number(std::string_view text);

// Binary data, with the characters that framing reserves escaped.
std::string escape(std::string_view data);
std::optional<std::string> unescape(std::string_view text);

// For an attribute's value. Whatever is not printable ASCII becomes '?', since GDB rejects a whole
// document for one byte that is not UTF-8.
std::string escape_xml(std::string_view text);

}  // namespace bts::gdb
