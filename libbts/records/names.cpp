// SPDX-License-Identifier: MIT
#include <initializer_list>

#include <bts/record.hpp>
#include <bts/source.hpp>
#include <bts/time.hpp>
#include <bts/trigger.hpp>

namespace bts {
namespace {

template <typename Enum>
std::string_view pick(Enum value, std::initializer_list<std::string_view> names) {
  const auto index = static_cast<std::size_t>(value);
  return index < names.size() ? names.begin()[index] : "unknown";
}

}  // namespace

std::string_view name(branch_kind kind) {
  return pick(
      kind, {"unknown", "conditional", "jump", "indirect_jump", "call", "indirect_call", "return"});
}

std::string_view name(gap_reason reason) {
  return pick(reason, {"unknown", "overwritten", "restartable_sequence", "corrupted", "source_lost",
                       "untraceable", "damaged_file", "schedule_lost"});
}

std::string_view name(record_type type) {
  return pick(type, {"gap", "branch", "arrives", "departs"});
}

std::string_view name(activity doing) {
  return pick(doing, {"running", "system_call", "stopped", "stalled"});
}

std::string_view name(source_kind source) {
  return pick(source, {"auto", "translate", "hardware", "trap", "step"});
}

std::optional<source_kind> parse_source(std::string_view text) {
  if (text == name(source_kind::automatic)) return source_kind::automatic;
  for (const source_kind source : all_sources) {
    if (text == name(source)) return source;
  }
  return std::nullopt;
}

std::string_view name(trigger_kind kind) {
  return pick(kind, {"unknown", "call", "reach", "slow_call", "request"});
}

}  // namespace bts
