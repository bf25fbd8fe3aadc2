// SPDX-License-Identifier: MIT
#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <tuple>

#include <bts/trigger_set.hpp>

#include "maps/mapped_files.hpp"
#include "session/trigger_control.hpp"
#include "symbols/location_search.hpp"
#include "triggers/request_notes.hpp"

namespace bts {

class trigger_set::implementation {
 public:
  explicit implementation(symbol_options options) : options_(std::move(options)) {}

  std::vector<trigger_point> find_points(pid_t tid, const code_mapping& mapping) {
    // A file is searched once, however many processes map it and wherever they do.
    const bool is_file = has_identity(mapping);
    const bool depends_on_address = std::ranges::any_of(locations, [&](const wanted& location) {
      return location.search.may_name_address_in(mapping);
    });
    if (!is_file && !depends_on_address) return {};
    const auto [entry, is_new] = searched_.try_emplace({binary_key(mapping), mapping.file_offset,
                                                        mapping.end - mapping.start,
                                                        depends_on_address ? mapping.start : 0});
    if (is_new) entry->second = {mapping, search(tid, mapping)};
    std::vector<trigger_point> points = entry->second.points;
    for (trigger_point& point : points)
      point.address += mapping.start - entry->second.mapping.start;
    return points;
  }

  [[nodiscard]] std::vector<error> unmatched() const {
    std::vector<location_search> missing;
    for (const wanted& location : locations)
      if (!location.has_matched) missing.push_back(location.search);
    if (missing.empty()) return {};
    std::set<std::string> seen;
    for (const auto& [key, searched] : searched_) {
      if (!seen.insert(binary_key(searched.mapping)).second) continue;
      file_finder finder(options_);
      code_module module(searched.mapping, {}, finder);
      for (location_search& search : missing) search.gather_near_names(module);
    }
    std::vector<error> failures(missing.size());
    std::ranges::transform(missing, failures.begin(), &location_search::failure);
    return failures;
  }

  struct wanted {
    location_search search;
    bool has_matched = false;
  };
  std::vector<wanted> locations;
  std::optional<std::uint64_t> limit_ns;
  std::uint64_t most_firings = default_most_firings;

 private:
  struct searched_code {
    code_mapping mapping;
    std::vector<trigger_point> points;
  };

  std::vector<trigger_point> search(pid_t tid, const code_mapping& mapping) {
    // The path may be of another mount namespace, or lead to a newer build.
    unique_fd file;
    if (has_identity(mapping)) file = open_same_build(mapping.path, mapping);
    if (has_identity(mapping) && !file) file = open_through_process(tid, mapping);

    std::vector<trigger_point> points;
    if (file && mapping.image_offset == 0) {
      for (const file_position request : find_snapshot_requests(file.get())) {
        const std::uint64_t distance = bytes_before(request) - mapping.file_offset;
        if (distance < mapping.end - mapping.start)
          points.push_back({trigger_kind::request, mapping.start + distance});
      }
    }
    if (locations.empty()) return points;

    symbol_options options = options_;
    if (file) options.binaries.push_back("/proc/self/fd/" + std::to_string(file.get()));
    file_finder finder(std::move(options));
    code_module module(mapping, {}, finder);
    for (wanted& location : locations) {
      for (const std::uint64_t address : location.search.find(module, mapping)) {
        points.push_back(point_at(module, mapping, address, location.search));
        location.has_matched = true;
      }
    }
    return points;
  }

  [[nodiscard]] trigger_point point_at(code_module& module, const code_mapping& mapping,
                                       std::uint64_t address, const location_search& search) const {
    trigger_point point{limit_ns ? trigger_kind::slow_call : trigger_kind::reach, address,
                        search.text()};
    const std::optional<std::uint64_t> elf_address = module.elf_address(mapping, address);
    const function_info* function = elf_address ? module.functions().find(*elf_address) : nullptr;
    if (function == nullptr) return point;
    if (limit_ns) {
      function = function->whole;
      point.address += function->start - *elf_address;
    } else if (search.is_function() && function->start == *elf_address) {
      point.kind = trigger_kind::call;
    }
    point.function_size = function->size;
    point.is_split_off = function->symbol.find(".part.") != std::string::npos;
    point.is_go = module.keeps_goroutine_in_register(function->start);
    return point;
  }

  symbol_options options_;
  // By the file, the part of it that is mapped and, if that matters, the address.
  std::map<std::tuple<std::string, std::uint64_t, std::uint64_t, std::uint64_t>, searched_code>
      searched_;
};

trigger_set::trigger_set(symbol_options options)
    : state_(std::make_shared<implementation>(std::move(options))) {}

result<void> trigger_set::add(std::string_view location) {
  state_->locations.push_back({BTS_TRY(location_search::parse(location))});
  return {};
}

void trigger_set::only_slower_than(std::chrono::nanoseconds limit) {
  state_->limit_ns = std::max<std::int64_t>(limit.count(), 0);
}

void trigger_set::fire_at_most(std::uint64_t times) {
  state_->most_firings = times;
}

result<void> trigger_set::arm(session& traced) {
  const auto find_points = [state = state_](pid_t tid, const code_mapping& mapping) {
    return state->find_points(tid, mapping);
  };
  return traced.follow_triggers({find_points, state_->limit_ns, state_->most_firings});
}

std::vector<error> trigger_set::unmatched() const {
  return state_->unmatched();
}

std::string snapshot_path(std::string_view trace_path, std::uint64_t number) {
  constexpr std::string_view ending = ".bts";
  if (trace_path.ends_with(ending)) trace_path.remove_suffix(ending.size());
  return std::string(trace_path).append(".").append(std::to_string(number)).append(ending);
}

}  // namespace bts
