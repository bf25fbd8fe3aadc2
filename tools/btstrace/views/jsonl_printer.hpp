// SPDX-License-Identifier: MIT
#pragma once

#include <string>
#include <unordered_map>

#include <bts/resolver.hpp>

#include "views/output.hpp"

namespace bts::tool {

// One thread's records and events, a JSON object to a line. docs/views.md lists the fields.
class jsonl_printer {
 public:
  jsonl_printer(resolver& code, const thread_info& thread, output& out);

  void add_record(sequence_number sequence, const record& entry);
  void add_event(const event& happened);

 private:
  using field_cache = std::unordered_map<const place*, std::string>;

  void begin_line(std::string_view type, sequence_number sequence);
  void add_branch(const resolved_branch& taken);
  const std::string& fields_of(const place& where, std::string_view prefix, field_cache& cache);

  resolver& code_;
  thread_id thread_;
  std::string thread_fields_;
  output& out_;
  field_cache from_fields_;
  field_cache to_fields_;
};

}  // namespace bts::tool
