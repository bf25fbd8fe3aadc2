// SPDX-License-Identifier: MIT
#include "symbols/demangle.hpp"

#include <cxxabi.h>

#include <cstdlib>
#include <memory>

// Or libiberty's header declares a basename() that clashes with glibc's.
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

namespace bts {
namespace {

// Beyond this, the demangler's recursion is a danger to the stack.
constexpr std::size_t max_mangled_length = 4096;

using demangler_text = std::unique_ptr<char, void (*)(void*)>;

std::string_view without_parameters(std::string_view signature) {
  const std::size_t close = signature.rfind(')');
  // Only qualifiers may follow a parameter list.
  if (close == std::string_view::npos ||
      signature.find_first_of(":>}", close) != std::string_view::npos)
    return signature;
  int depth = 0;
  for (std::size_t at = close; at > 0; --at) {
    depth += (signature[at] == ')') - (signature[at] == '(');
    if (depth == 0) return signature.substr(0, at);
  }
  return signature;
}

// Only the name of a template instance comes with a return type.
std::string_view without_return_type(std::string_view name) {
  if (!name.ends_with('>')) return name;
  const std::string_view before_operator = name.substr(0, name.rfind("operator"));
  std::size_t start = 0;
  int depth = 0;
  for (std::size_t at = 0; at < before_operator.size(); ++at) {
    const char next = name[at];
    depth += (next == '<' || next == '(' || next == '{' || next == '[');
    depth -= (next == '>' || next == ')' || next == '}' || next == ']');
    if (next == ' ' && depth == 0 && !name.substr(at).starts_with(" const::")) start = at + 1;
  }
  return name.substr(start);
}

// Empty if it is not Rust's. Its older mangling is a kind of C++'s, so this goes first.
std::string demangle_rust(const std::string& symbol) {
  const demangler_text text(rust_demangle(symbol.c_str(), DMGL_NO_OPTS), std::free);
  return text ? text.get() : "";
}

}  // namespace

demangled_name demangle(std::string_view symbol) {
  const std::string whole(symbol);
  if (symbol.size() > max_mangled_length) return {whole, whole};
  if (const std::string name = demangle_rust(whole); !name.empty()) return {name, name};
  if (!symbol.starts_with("_Z")) return {whole, whole};
  // Dots within a name are rare, so the first one most likely starts a suffix.
  for (const std::size_t length : {whole.find_first_of(".@"), whole.find('@')}) {
    const std::string mangled = whole.substr(0, length);
    const demangler_text text(abi::__cxa_demangle(mangled.c_str(), nullptr, nullptr, nullptr),
                              std::free);
    if (!text) continue;
    const std::string suffix = whole.substr(mangled.size());
    const std::string name(without_return_type(without_parameters(text.get())));
    return {name + suffix, text.get() + suffix};
  }
  return {whole, whole};
}

}  // namespace bts
