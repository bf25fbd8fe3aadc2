// SPDX-License-Identifier: MIT
// From the symbols that a linker knows to the names that a programmer wrote.
#pragma once

#include <string>
#include <string_view>

namespace bts {

struct demangled_name {
  std::string name;       // Without return type and parameters.
  std::string signature;  // With them.
};

// A symbol that is not mangled stands for itself. A suffix such as "@plt" or ".cold" is kept.
demangled_name demangle(std::string_view symbol);

// A demangled name without what compilers add to it, and without the trait of a Rust method.
std::string plain_name(std::string_view name);
// "vector::at" for "vector<int>::at".
std::string without_template_arguments(std::string_view name);

}  // namespace bts
