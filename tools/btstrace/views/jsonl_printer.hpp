// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include <bts/durations.hpp>
#include <bts/resolver.hpp>

#include "views/output.hpp"

namespace bts::tool {

// One thread's records and events, a JSON object to a line. docs/views.md lists the fields.
class jsonl_printer {
 public:
  jsonl_printer(resolver& code, const thread_info& thread, output& out);

  // `more` is further members, each with a comma before it.
  void add_record(sequence_number sequence, const record& entry, std::string_view more = {});
  void add_event(const event& happened, std::optional<std::uint64_t> time_ns = std::nullopt);
  void add_system_call(const located_syscall& found);

 private:
  using field_cache = std::unordered_map<const place*, std::string>;

  void begin_line(std::string_view type, sequence_number sequence);
  void add_branch(const resolved_branch& taken);
  void add_number(std::string_view key, std::uint64_t value);
  const std::string& fields_of(const place& where, std::string_view prefix, field_cache& cache);

  resolver& code_;
  thread_id thread_;
  thread_times times_;
  std::string thread_fields_;
  output& out_;
  field_cache from_fields_;
  field_cache to_fields_;
};

}  // namespace bts::tool
