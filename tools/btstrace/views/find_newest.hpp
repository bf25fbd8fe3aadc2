// SPDX-License-Identifier: MIT
// Searches from the end of events or frames. They return null if nothing matches.
#pragma once

#include <algorithm>
#include <span>

#include <bts/event.hpp>

namespace bts::tool {

template <typename Item, typename Predicate>
const Item* find_newest(std::span<const Item> items, Predicate matches) {
  const auto found = std::find_if(items.rbegin(), items.rend(), matches);
  return found == items.rend() ? nullptr : &*found;
}

template <typename Event>
const event* find_newest_event(std::span<const event> events) {
  return find_newest(events,
                     [](const event& each) { return std::holds_alternative<Event>(each.what); });
}

}  // namespace bts::tool
