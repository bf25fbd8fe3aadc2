# SPDX-License-Identifier: MIT
# Drops the standard library's default template arguments, to keep baseline.txt readable.
s/\(std::__cxx11::\)\?basic_string<char, std::char_traits<char>, std::allocator<char> >/string/g
s/\(std::\)\?basic_string_view<char, std::char_traits<char> >/string_view/g
s/string >/string>/g
s/, std::allocator<[^<>]*> //g
s/, 18446744073709551615\(ul\)\?>/>/g
