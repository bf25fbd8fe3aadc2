// SPDX-License-Identifier: MIT
#include "symbols/function_names.hpp"

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <optional>
#include <utility>

#include <bts/escape.hpp>
#include <bts/symbols.hpp>

// Or libiberty's header declares a basename() that clashes with glibc's.
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

namespace bts {
namespace {

// Beyond this, the demangler's recursion is a danger to the stack.
constexpr std::size_t max_mangled_length = 4096;
constexpr std::string_view ellipsis = "...";

std::optional<std::string> run_demangler(const std::string& mangled, int options) {
  // libiberty's own limit would refuse any C++ symbol of over 1024 characters. Rust's newer
  // mangling can refer to itself, and so needs the limit whatever its length.
  if (mangled.starts_with("_Z")) options |= DMGL_NO_RECURSE_LIMIT;
  const std::unique_ptr<char, void (*)(void*)> text(
      cplus_demangle(mangled.c_str(), options | DMGL_AUTO), std::free);
  return text ? std::optional<std::string>(text.get()) : std::nullopt;
}

void replace_all(std::string& text, std::string_view old_part, std::string_view new_part) {
  std::string changed;
  std::size_t done = 0;
  for (std::size_t at = 0; (at = text.find(old_part, done)) != std::string::npos;
       done = at + old_part.size())
    changed.append(text, done, at - done).append(new_part);
  text = changed.append(text, done);
}

// Leaves out what the compiler or the standard library added, and the programmer never wrote.
std::string without_decoration(std::string name) {
  for (const char* noise : {"(anonymous namespace)::", "[abi:cxx11]", "__cxx11::", "__1::"})
    replace_all(name, noise, "");
  replace_all(name, "std::basic_string<char, std::char_traits<char>, std::allocator<char> >",
              "std::string");
  return name.substr(0, name.rfind(".llvm."));
}

// How many characters at `at` only look like brackets: an operator's name, or Rust's arrow.
std::size_t false_brackets_at(std::string_view name, std::size_t at) {
  if (name.substr(at).starts_with("->")) return 2;
  if (!name.substr(0, at).ends_with("operator")) return 0;
  for (const std::string_view sign : {"()", "<=>", "<<", ">>", "<", ">"})
    if (name.substr(at).starts_with(sign)) return sign.size();
  return 0;
}

// Calls visit(position, depth) for each character. A bracket has the depth of what is around it.
template <typename Visit>
void for_each_depth(std::string_view name, Visit visit) {
  std::size_t depth = 0;
  std::size_t plain_until = 0;
  for (std::size_t at = 0; at < name.size(); ++at) {
    if (at >= plain_until) plain_until = at + false_brackets_at(name, at);
    const bool counts = at >= plain_until;
    if (counts && depth > 0 && (name[at] == '>' || name[at] == ')')) --depth;
    visit(at, depth);
    if (counts && (name[at] == '<' || name[at] == '(')) ++depth;
  }
}

// Rust's "<Type as Trait>::method" and "<Type>::method" become "Type::method".
std::string without_trait(const std::string& name) {
  if (!name.starts_with('<')) return name;
  std::size_t type_end = name.size();
  std::size_t close = name.size();
  for_each_depth(name, [&](std::size_t at, std::size_t depth) {
    if (at > 0 && depth == 0) close = std::min(close, at);
    if (depth == 1 && name.compare(at, 4, " as ") == 0) type_end = std::min(type_end, at);
  });
  if (close == name.size()) return name;
  return name.substr(1, std::min(type_end, close) - 1) + name.substr(close + 1);
}

// Puts an ellipsis for whatever lies within more than `kept_depth` brackets.
std::string without_arguments(std::string_view name, std::size_t kept_depth) {
  std::string kept;
  std::string hidden;
  const auto flush = [&] {
    kept += hidden.size() > ellipsis.size() ? ellipsis : std::string_view(hidden);
    hidden.clear();
  };
  for_each_depth(name, [&](std::size_t at, std::size_t depth) {
    if (depth <= kept_depth) flush();
    (depth <= kept_depth ? kept : hidden) += name[at];
  });
  flush();
  return kept;
}

// Drops namespaces and classes from the front until the rest fits, or only one is left.
std::string without_outer_scopes(const std::string& name, std::size_t columns) {
  std::vector<std::size_t> separators;
  for_each_depth(name, [&](std::size_t at, std::size_t depth) {
    if (depth == 0 && name.compare(at, 2, "::") == 0) separators.push_back(at);
  });
  if (separators.size() < 2) return name;
  const auto first_kept = std::find_if(separators.begin(), separators.end() - 2, [&](auto at) {
    return ellipsis.size() + name.size() - at <= columns;
  });
  return std::string(ellipsis) + name.substr(*first_kept);
}

// No character takes more columns than bytes, so cutting by bytes is enough.
std::string without_middle(const std::string& name, std::size_t columns) {
  const auto is_within_character = [&](std::size_t at) { return (name[at] & 0xc0) == 0x80; };
  const std::size_t room = columns - std::min(columns, ellipsis.size());
  std::size_t head = room / 2;
  std::size_t tail = name.size() - (room - head);
  while (head > 0 && is_within_character(head)) --head;
  while (tail < name.size() && is_within_character(tail)) ++tail;
  return name.substr(0, head) + std::string(ellipsis) + name.substr(tail);
}

}  // namespace

demangled_name demangle(std::string_view symbol) {
  const std::string whole(symbol);
  const bool is_mangled = symbol.starts_with("_Z") || symbol.starts_with("_R");
  if (!is_mangled || symbol.size() > max_mangled_length) return {whole, whole};
  // Rust's older mangling has dots within names too, so each is tried as the start of a suffix.
  for (std::size_t length = 0; length != std::string::npos;) {
    length = whole.find_first_of(".@", length + 1);
    const std::string mangled = whole.substr(0, length);
    const std::string suffix = whole.substr(mangled.size());
    if (const auto signature = run_demangler(mangled, DMGL_PARAMS | DMGL_ANSI))
      return {run_demangler(mangled, DMGL_ANSI).value_or(*signature) + suffix, *signature + suffix};
  }
  return {whole, whole};
}

std::string plain_name(std::string_view name) {
  return without_trait(without_decoration(std::string(name)));
}

std::string without_template_arguments(std::string_view name) {
  std::string kept;
  bool is_hidden = false;
  for_each_depth(name, [&](std::size_t at, std::size_t depth) {
    if (depth == 0 && std::exchange(is_hidden, false)) return;
    if (depth == 1 && name[at - 1] == '<' && !is_hidden && kept.ends_with('<')) {
      kept.pop_back();
      is_hidden = true;
    }
    if (!is_hidden) kept += name[at];
  });
  return kept;
}

std::string short_name(std::string_view name, std::size_t columns) {
  std::string text(name);
  const auto is_too_wide = [&] { return text.size() > columns && display_width(text) > columns; };
  if (is_too_wide()) text = plain_name(text);
  if (is_too_wide()) text = without_arguments(text, 1);
  if (is_too_wide()) text = without_arguments(text, 0);
  if (is_too_wide()) text = without_outer_scopes(text, columns);
  if (is_too_wide()) text = without_middle(text, columns);
  return text;
}

}  // namespace bts
