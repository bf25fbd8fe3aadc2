// SPDX-License-Identifier: MIT
// Gathers the entries of a file's chunks.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "file/entries.hpp"
#include "file/wire.hpp"

namespace bts::file {

struct trace_entries {
  run_info run;
  std::map<thread_id, thread_entry> threads;
  std::map<thread_id, std::vector<event>> events;
  std::map<thread_id, thread_evidence> evidence;
  std::map<pid_t, std::string> jit_maps;
};

class entry_reader {
 public:
  // `memory_limit` bounds, roughly, what all chunks together may expand to.
  entry_reader(trace_entries& out, std::uint64_t memory_limit)
      : out_(&out), memory_left_(memory_limit) {}

  // Charges `size` bytes to the limit, if they fit.
  bool reserve(std::uint64_t size);
  // Returns how many entries were left out: malformed, over the limit, or about lost objects.
  std::uint64_t read(byte_view payload);

 private:
  class field_reader;

  template <typename Object>
  using object_table = std::unordered_map<std::uint64_t, std::shared_ptr<const Object>>;

  bool read_entry(entry_type type, field_reader& in);
  bool read_run(field_reader& in);
  bool read_thread(field_reader& in);
  bool read_jit_map(field_reader& in);
  bool read_evidence(field_reader& in);
  template <typename Object>
  bool read_object(field_reader& in);
  bool read_event(std::size_t index, field_reader& in);

  trace_entries* out_;
  std::uint64_t memory_left_;
  std::tuple<object_table<code_mapping>, object_table<code_copy>, object_table<process_description>>
      objects_;
};

}  // namespace bts::file
