// SPDX-License-Identifier: MIT
#include <algorithm>

#include <bts/code_search.hpp>

#include "analysis/resolver_state.hpp"
#include "symbols/location_search.hpp"

namespace bts {
namespace {

// Calls visit(module, mapping) for the code that the thread has at its end. Part of a mapping may
// be gone.
template <typename Visit>
void for_each_mapping(resolver& code, thread_id thread, Visit visit) {
  resolver::implementation& inside = code.internals();
  const sequence_number end = code.source().records(thread).range().total;
  for (const event& happened : code.source().events(thread)) {
    const auto* mapped = std::get_if<code_mapped>(&happened.what);
    if (!mapped) continue;
    const code_mapping& mapping = *mapped->mapping;
    for (const std::uint64_t address : {mapping.start, mapping.end - 1}) {
      const code_state state = inside.timeline(thread).at(address, end);
      if (state.mapping != &mapping) continue;
      visit(inside.module_of(thread, state), mapping);
      break;
    }
  }
}

void gather_near_names(resolver& code, thread_id thread, location_search& search) {
  for_each_mapping(code, thread, [&](code_module& module, const code_mapping& /*mapping*/) {
    search.gather_near_names(module);
  });
}

}  // namespace

result<std::vector<const place*>> find_code(resolver& code, thread_id thread,
                                            std::string_view location) {
  location_search search = BTS_TRY(location_search::parse(location));
  const sequence_number end = code.source().records(thread).range().total;
  std::vector<const place*> found;
  for_each_mapping(code, thread, [&](code_module& module, const code_mapping& mapping) {
    for (const std::uint64_t address : search.find(module, mapping))
      if (const place& where = code.locate(thread, end, address); where.mapping == &mapping)
        found.push_back(&where);
  });
  if (found.empty()) {
    gather_near_names(code, thread, search);
    return search.failure();
  }
  std::ranges::sort(found, {}, &place::address);
  found.erase(std::unique(found.begin(), found.end()), found.end());
  return found;
}

std::vector<std::string> near_names(resolver& code, thread_id thread, std::string_view name) {
  result<location_search> search = location_search::parse(name);
  if (!search) return {};
  gather_near_names(code, thread, *search);
  return search->near_names();
}

}  // namespace bts
