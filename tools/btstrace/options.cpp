// SPDX-License-Identifier: MIT
#include "options.hpp"

#include <algorithm>
#include <charconv>
#include <utility>

namespace bts::tool {
namespace {

struct unit {
  std::string_view suffix;
  std::uint64_t factor;
};

constexpr unit size_units[] = {{"", 1},        {"k", 1 << 10}, {"K", 1 << 10}, {"m", 1 << 20},
                               {"M", 1 << 20}, {"g", 1 << 30}, {"G", 1 << 30}};
constexpr std::uint64_t second = 1'000'000'000;
constexpr unit time_units[] = {{"", second},  {"us", second / 1'000'000}, {"ms", second / 1000},
                               {"s", second}, {"m", 60 * second},         {"h", 3600 * second}};

error bad_value(std::string_view text, std::string_view fault, std::string remedy = {}) {
  return {error_code::invalid_argument, "'" + std::string(text) + "' " + std::string(fault),
          std::move(remedy)};
}

template <typename Value>
value_setter parsed_into(std::optional<Value>& target, result<Value> (*parse)(std::string_view)) {
  return [&target, parse](const std::string& text) -> result<void> {
    target = BTS_TRY(parse(text));
    return {};
  };
}

std::string join(const std::vector<std::string>& words, std::string_view separator) {
  std::string joined;
  for (const std::string& word : words) joined.append(joined.empty() ? "" : separator).append(word);
  return joined;
}

}  // namespace

result<std::uint64_t> parse_size(std::string_view text) {
  std::uint64_t number = 0;
  const auto [rest, failure] = std::from_chars(text.begin(), text.end(), number);
  const auto* scale =
      std::ranges::find(size_units, std::string_view(rest, text.end()), &unit::suffix);
  if (failure == std::errc::invalid_argument || scale == std::end(size_units))
    return bad_value(text, "is not a size", "write it like 65536, 64k or 1M");
  if (failure != std::errc() || __builtin_mul_overflow(number, scale->factor, &number))
    return bad_value(text, "is too large");
  return number;
}

result<pid_t> parse_id(std::string_view text) {
  pid_t id = 0;
  const auto [rest, failure] = std::from_chars(text.begin(), text.end(), id);
  if (failure != std::errc() || rest != text.end() || id <= 0)
    return bad_value(text, "is not a process or thread id");
  return id;
}

result<std::chrono::nanoseconds> parse_duration(std::string_view text) {
  double number = 0;
  const auto [rest, failure] =
      std::from_chars(text.begin(), text.end(), number, std::chars_format::fixed);
  const auto* scale =
      std::ranges::find(time_units, std::string_view(rest, text.end()), &unit::suffix);
  if (failure != std::errc() || scale == std::end(time_units) || !(number > 0))
    return bad_value(text, "is not a duration", "write it like 10, 1.5s, 200ms, 5m or 1h");
  const double nanoseconds = number * static_cast<double>(scale->factor);
  if (nanoseconds > 1e18) return bad_value(text, "is too long");
  return std::chrono::nanoseconds(
      std::max<std::int64_t>(1, static_cast<std::int64_t>(nanoseconds)));
}

option& option_list::value(std::string names, std::string value_name, value_setter set,
                           std::string help) {
  return options_.emplace_back(
      option{std::move(names), std::move(value_name), std::move(help), std::move(set)});
}

option& option_list::flag(std::string names, bool& target, std::string help) {
  const auto set = [&target](const std::string&) -> result<void> {
    target = true;
    return {};
  };
  return value(std::move(names), "", set, std::move(help));
}

option& option_list::text(std::string names, std::string value_name, std::string& target,
                          std::string help) {
  const auto set = [&target](const std::string& given) -> result<void> {
    target = given;
    return {};
  };
  return value(std::move(names), std::move(value_name), set, std::move(help));
}

option& option_list::choice(std::string names, std::vector<std::string> choices,
                            std::string& target, std::string help) {
  help += ": " + join(choices, ", ");
  auto set = [&target, choices = std::move(choices)](const std::string& given) -> result<void> {
    if (std::ranges::find(choices, given) == choices.end())
      return bad_value(given, "is not one of " + join(choices, ", "));
    target = given;
    return {};
  };
  return value(std::move(names), "NAME", std::move(set), std::move(help));
}

option& option_list::size(std::string names, std::optional<std::uint64_t>& target,
                          std::string help) {
  return value(std::move(names), "N", parsed_into(target, parse_size), std::move(help));
}

option& option_list::duration(std::string names, std::optional<std::chrono::nanoseconds>& target,
                              std::string help) {
  return value(std::move(names), "T", parsed_into(target, parse_duration), std::move(help));
}

option& option_list::id(std::string names, std::string value_name, std::optional<pid_t>& target,
                        std::string help) {
  return value(std::move(names), std::move(value_name), parsed_into(target, parse_id),
               std::move(help));
}

option& option_list::source(source_kind& target) {
  std::string known(name(source_kind::automatic));
  for (const source_kind kind : all_sources) known.append(", ").append(name(kind));
  const auto set = [&target, known](const std::string& given) -> result<void> {
    const auto kind = parse_source(given);
    if (!kind) return bad_value(given, "is not one of " + known);
    target = *kind;
    return {};
  };
  return value("--source", "NAME", set, "How to record: " + known);
}

option& option_list::positional(std::string name, std::string& target, std::string help) {
  return text(std::move(name), " ", target, std::move(help)).required();
}

void option_list::command(std::vector<std::string>& target, std::string usage) {
  command_ = &target;
  command_usage_ = std::move(usage);
}

}  // namespace bts::tool
