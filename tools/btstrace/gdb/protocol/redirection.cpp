// SPDX-License-Identifier: MIT
#include "redirection.hpp"

#include <optional>
#include <string_view>

namespace bts::gdb {
namespace {

bool take_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::optional<int> take_standard_descriptor(std::string_view& text) {
  if (text.empty() || text.front() < '0' || text.front() > '2') return std::nullopt;
  const int descriptor = text.front() - '0';
  text.remove_prefix(1);
  return descriptor;
}

// Appends what `text` asks for. Returns how many words that took, which is 0 for an argument.
int read_redirection(std::string_view text, std::string_view next,
                     std::vector<redirection>& found) {
  using enum redirection::type;
  const bool takes_both_outputs = text.starts_with("&>") && take_prefix(text, "&");
  const auto named = take_standard_descriptor(text);
  redirection one{.descriptor = named.value_or(text.starts_with('<') ? 0 : 1)};
  if (!takes_both_outputs && (take_prefix(text, ">&") || take_prefix(text, "<&"))) {
    const auto copied = take_standard_descriptor(text);
    if (!copied || !text.empty()) return 0;
    found.push_back({one.descriptor, copy, "", *copied});
    return 1;
  }
  if (take_prefix(text, ">>"))
    one.kind = append;
  else if (take_prefix(text, ">"))
    one.kind = write;
  else if (!take_prefix(text, "<"))
    return 0;

  one.path = text.empty() ? next : text;
  if (one.path.empty() || one.path.find_first_of("<>") != std::string::npos) return 0;
  // ">=5" is more likely to be a comparison than to name such a file.
  if (one.path.starts_with('=') || one.path.starts_with('&')) return 0;
  found.push_back(one);
  if (takes_both_outputs) found.push_back({2, copy, "", 1});
  return text.empty() ? 2 : 1;
}

}  // namespace

std::vector<redirection> take_redirections(std::vector<std::string>& arguments) {
  std::vector<redirection> found;
  std::vector<std::string> kept;
  for (std::size_t index = 0; index < arguments.size();) {
    const std::string next = index + 1 < arguments.size() ? arguments[index + 1] : "";
    const int taken = index == 0 ? 0 : read_redirection(arguments[index], next, found);
    if (taken == 0) kept.push_back(arguments[index++]);
    index += taken;
  }
  arguments = std::move(kept);
  return found;
}

}  // namespace bts::gdb
