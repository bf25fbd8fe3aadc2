// SPDX-License-Identifier: MIT
#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <unordered_map>

#include "symbols/code_module.hpp"
#include "symbols/file_finder.hpp"
#include "symbols/jit_names.hpp"

namespace bts {

// All that has been read of a trace's files and JIT maps. It refers to no thread and no event, so
// resolvers can share it.
class module_set {
 public:
  module_set(symbol_options options, file_finder::packed_files packed)
      : finder_(std::move(options), std::move(packed)) {}

  // One object for all the mappings of a file. `saved` is as for code_module.
  code_module& module_of(const code_mapping& mapping, bool is_32_bit,
                         std::span<const std::uint8_t> saved) {
    // Code may be mapped from a file once and copied from it later, as for huge pages.
    const bool is_unknown_copy = !mapping.has_file && !has_identity(mapping);
    const std::tuple key(binary_key(mapping), is_unknown_copy, is_32_bit);
    return modules_.try_emplace(key, mapping, saved, finder_).first->second;
  }

  // `module` must be one of this set's.
  code_module& own(const module_info& module) {
    return std::ranges::find(modules_, &module,
                             [](const auto& entry) -> const module_info* { return &entry.second; })
        ->second;
  }

  // Null if the process has no JIT map.
  jit_names* jit_names_of(pid_t pid) {
    const auto [entry, is_new] = jit_names_.try_emplace(pid);
    const auto& read_map = finder_.options().jit_map;
    if (const std::string_view text = is_new && read_map ? read_map(pid) : ""; !text.empty()) {
      entry->second = std::make_unique<jit_names>(text);
      if (const std::string complaint = entry->second->complaint(); !complaint.empty())
        finder_.warn("perf-" + std::to_string(pid) + ".map: " + complaint);
    }
    return entry->second.get();
  }

  [[nodiscard]] const file_finder& finder() const { return finder_; }
  file_finder& finder() { return finder_; }

 private:
  file_finder finder_;
  std::map<std::tuple<std::string, bool, bool>, code_module> modules_;
  std::unordered_map<pid_t, std::unique_ptr<jit_names>> jit_names_;
};

}  // namespace bts
