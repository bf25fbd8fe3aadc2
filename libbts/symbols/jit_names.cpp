// SPDX-License-Identifier: MIT
#include "symbols/jit_names.hpp"

#include <algorithm>
#include <charconv>
#include <optional>

#include "symbols/function_names.hpp"

namespace bts {
namespace {

constexpr std::string_view blanks = " \t\r";

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

// Takes a number and the blanks after it off the front.
std::optional<std::uint64_t> take_hex_field(std::string_view& line) {
  if (line.starts_with("0x") || line.starts_with("0X")) line.remove_prefix(2);
  std::uint64_t value = 0;
  const auto [rest, failure] = std::from_chars(line.begin(), line.end(), value, 16);
  if (failure != std::errc() || rest == line.end() || blanks.find(*rest) == std::string_view::npos)
    return std::nullopt;
  line = trimmed({rest, line.end()});
  return value;
}

}  // namespace

jit_names::jit_names(std::string_view text) {
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  const char line_end = text.find('\n') == std::string_view::npos ? '\r' : '\n';
  for (std::size_t number = 1; !text.empty(); ++number) {
    const std::size_t length = std::min(text.find(line_end), text.size());
    const std::string_view line = trimmed(text.substr(0, length));
    if (!line.empty() && !add_line(line) && bad_lines_++ == 0) first_bad_line_ = number;
    text.remove_prefix(std::min(length + 1, text.size()));
  }

  for (function_info& line : lines_) {
    line.whole = &line;
    by_start_.push_back(&line);
  }
  std::ranges::sort(by_start_, {}, &function_info::start);
  std::uint64_t furthest = 0;
  for (const function_info* line : by_start_)
    furthest_end_.push_back(furthest = std::max(furthest, line->start + line->size));
}

bool jit_names::add_line(std::string_view line) {
  const auto start = take_hex_field(line);
  const auto size = start ? take_hex_field(line) : std::nullopt;
  if (!size || *start + *size < *start) return false;
  auto [name, signature] = demangle(line);
  lines_.push_back({std::move(name), std::move(signature), std::string(line), nullptr, *start,
                    *size, function_origin::jit_map});
  return true;
}

std::vector<function_info*> jit_names::find(std::uint64_t address) {
  std::vector<function_info*> found;
  auto index = static_cast<std::size_t>(
      std::ranges::upper_bound(by_start_, address, {}, &function_info::start) - by_start_.begin());
  for (; index > 0 && furthest_end_[index - 1] > address; --index)
    if (function_info* line = by_start_[index - 1]; address - line->start < line->size)
      found.push_back(line);
  std::ranges::sort(found);
  return found;
}

std::string jit_names::complaint() const {
  if (bad_lines_ == 0) return {};
  const std::string others =
      bad_lines_ > 1 ? ", like " + std::to_string(bad_lines_ - 1) + " more" : "";
  return "line " + std::to_string(first_bad_line_) + " is not 'START SIZE name' and is left out" +
         others;
}

}  // namespace bts
