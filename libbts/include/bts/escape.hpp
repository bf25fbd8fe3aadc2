// SPDX-License-Identifier: MIT
// Names and paths may hold any bytes. All that is printed goes through one of these.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include <bts/export.h>

namespace bts {

// Valid UTF-8 on one line that can't drive a terminal: control characters, direction overrides
// and bytes that are not UTF-8 become \xNN or \uNNNN.
BTS_API std::string printable(std::string_view text);

// With its quotes. A byte that is not UTF-8 becomes the four characters \xNN.
BTS_API std::string json_string(std::string_view text);

// The columns that printable text takes on a terminal: two for a wide character, such as a Chinese
// one, and none for a combining mark.
BTS_API std::size_t display_width(std::string_view text);

}  // namespace bts
