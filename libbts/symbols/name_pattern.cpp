// SPDX-License-Identifier: MIT
#include "symbols/name_pattern.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <cctype>
#include <numeric>
#include <ranges>

#include "symbols/function_names.hpp"

namespace bts {
namespace {

constexpr std::size_t most_suggestions = 5;

bool is_word_character(char c) {
  const auto byte = static_cast<unsigned char>(c);
  return std::isalnum(byte) != 0 || c == '_' || c == '$' || byte >= 0x80;
}

// "f(const char *, int)" becomes "f(const char*,int)".
std::string without_idle_spaces(std::string_view text) {
  std::string kept;
  bool follows_space = false;
  for (const char c : text) {
    if (std::isspace(static_cast<unsigned char>(c)) != 0) {
      follows_space = true;
      continue;
    }
    if (std::exchange(follows_space, false) && !kept.empty() && is_word_character(kept.back()) &&
        is_word_character(c))
      kept += ' ';
    kept += c;
  }
  return kept;
}

// A compiler's specialised copy of a function, such as "f.constprop.0", is that function.
std::string_view without_clone_suffix(std::string_view symbol) {
  std::size_t end = symbol.size();
  for (const std::string_view suffix :
       {".constprop.", ".isra.", ".part.", ".lto_priv.", ".llvm.", ".specialized.", ".__uniq."}) {
    const std::size_t at = symbol.find(suffix);
    if (at < end && at + suffix.size() < symbol.size() &&
        std::isdigit(static_cast<unsigned char>(symbol[at + suffix.size()])) != 0)
      end = at;
  }
  return symbol.substr(0, end);
}

// The name's own word: "area" in "geometry::shape<int>::area(long) const".
std::string last_word(std::string_view name) {
  std::string bare = without_template_arguments(name);
  // Go puts a method's type in brackets.
  if (const std::size_t open = bare.rfind('(');
      open != std::string::npos && open > 0 && bare[open - 1] != '.')
    bare.erase(open);
  while (!bare.empty() && !is_word_character(bare.back())) bare.pop_back();
  return {std::find_if_not(bare.rbegin(), bare.rend(), is_word_character).base(), bare.end()};
}

std::string in_lower_case(std::string text) {
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

// How many characters must be added, dropped or replaced.
std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t at = 0; at < to.size(); ++at) {
      const std::size_t best = std::min({row[at] + 1, row[at + 1] + 1, diagonal + (c != to[at])});
      diagonal = std::exchange(row[at + 1], best);
    }
  }
  return row.back();
}

}  // namespace

name_pattern::name_pattern(std::string_view typed)
    : typed_(typed), wanted_(without_idle_spaces(typed)), needs_whole_(wanted_.starts_with("::")) {
  if (needs_whole_) wanted_.erase(0, 2);
  const bool is_operator = wanted_.find("operator") != std::string::npos;
  has_wildcards_ = !is_operator && wanted_.find_first_of("(<") == std::string::npos &&
                   wanted_.find_first_of("*?") != std::string::npos;
  // Mangling abbreviates operators and some of the standard library's classes.
  if (!is_operator && !has_wildcards_ && !wanted_.starts_with("std::"))
    key_word_ = last_word(wanted_);
}

name_pattern::fit name_pattern::compare_spelling(std::string_view name) const {
  const std::string spelt = without_idle_spaces(name);
  if (has_wildcards_)
    return fnmatch(wanted_.c_str(), spelt.c_str(), 0) == 0 ? fit::whole : fit::none;
  if (spelt == wanted_) return fit::whole;
  if (needs_whole_ || !spelt.ends_with(wanted_)) return fit::none;
  // Go's scopes end in a dot or a slash, and a template's signature begins with its return type.
  const std::string_view outer(spelt.data(), spelt.size() - wanted_.size());
  const bool ends_scope = std::string_view(":./ *&>").find(outer.back()) != std::string_view::npos;
  return ends_scope && !outer.ends_with("thunk to ") ? fit::without_scope : fit::none;
}

name_pattern::fit name_pattern::compare(std::string_view symbol) const {
  if (symbol == typed_) return fit::whole;
  if (symbol.find(key_word_) == std::string_view::npos) return fit::none;
  symbol = without_clone_suffix(symbol);
  if (symbol == typed_) return fit::whole;
  const auto [name, signature] = demangle(symbol);
  const std::string plain = plain_name(name);
  std::string plain_signature = plain_name(signature);
  if (plain_signature.ends_with(" const")) plain_signature.erase(plain_signature.rfind(' '));
  fit best = fit::none;
  for (const std::string& spelling :
       {name, signature, plain, plain_signature, without_template_arguments(plain), plain + "()"})
    best = std::max(best, compare_spelling(spelling));
  return best;
}

name_suggestions::name_suggestions(std::string_view typed)
    : word_(in_lower_case(last_word(demangle(typed).name))) {}

void name_suggestions::consider(std::string_view symbol) {
  constexpr std::size_t shortest_part = 4;
  std::string name = plain_name(demangle(without_clone_suffix(symbol)).name);
  const std::string word = in_lower_case(last_word(name));
  const std::size_t tolerance = std::min<std::size_t>((word_.size() + 2) / 3, 3);
  const std::size_t extra =
      std::max(word.size(), word_.size()) - std::min(word.size(), word_.size());
  std::size_t distance = extra <= tolerance ? edit_distance(word_, word) : SIZE_MAX;
  if (distance > tolerance) {
    if (word_.size() < shortest_part || word.find(word_) == std::string::npos) return;
    distance = extra;
  }
  if (word.empty()) return;
  best_.emplace(distance, std::move(name));
  if (best_.size() > most_suggestions) best_.erase(std::prev(best_.end()));
}

std::vector<std::string> name_suggestions::names() const {
  const auto kept = best_ | std::views::values;
  return {kept.begin(), kept.end()};
}

}  // namespace bts
