// SPDX-License-Identifier: MIT
#include "sources/translate/image_bindings.hpp"

#include <algorithm>

#include "support/monotonic.hpp"

namespace bts::translate {

image_bindings::image_bindings(shared_cache& shared, cache_view arena_memory,
                               const address_space& space)
    : shared_(shared),
      tables_(*reinterpret_cast<binding_tables*>(arena_memory.data(binding_tables_start))),
      space_(space) {
  // A child of fork would have to ask for each.
  for (const auto& [start, area] : space.code.regions()) {
    shared_image* image = may_bind(area) ? shared.known_image_of(area) : nullptr;
    if (image != nullptr && !bias_of(image->range().start)) bind(*image, area.range);
  }
}

bool image_bindings::may_bind(const code_area& area) const {
  return !area.may_differ && !area.lost_file && area.readable &&
         area.range.size() <= shared_image::most_bytes &&
         bindings_.size() < binding_tables::most_ranges;
}

const region_store::entry* image_bindings::translate(pid_t tid, const code_area& area,
                                                     const fixed_routines& routines,
                                                     region_store::request wanted) {
  binding* bound = find_or_bind(tid, area, wanted.pc);
  if (bound == nullptr) return nullptr;
  wanted.pc -= bound->bias;
  shared_image::reader code(*bound->image, tid, area);
  const region_store::entry* known = shared_.regions().translate(code, routines, wanted);
  if (known == nullptr) unbind(*bound);
  return known;
}

image_bindings::binding* image_bindings::find_or_bind(pid_t tid, const code_area& area,
                                                      std::uint64_t pc) {
  if (is_closed_ || area.may_differ) return nullptr;
  const auto known = std::ranges::find_if(
      bindings_, [&](const binding& other) { return other.is_bound && other.range.contains(pc); });
  if (known != bindings_.end()) return &*known;
  if (!may_bind(area) ||
      std::ranges::any_of(refused_, [&](address_range other) { return other.contains(pc); })) {
    return nullptr;
  }
  shared_image* image = shared_.image_of(tid, area);
  if (image != nullptr && !bias_of(image->range().start)) return &bind(*image, area.range);
  refused_.push_back(area.range);
  return nullptr;
}

image_bindings::binding& image_bindings::bind(shared_image& image, address_range range) {
  const std::uint64_t bias = range.start - image.range().start;
  biases_.resize(std::max<std::size_t>(biases_.size(), image.number() + 1), no_bias);
  biases_[image.number()] = bias;
  binding& bound = bindings_.emplace_back(binding{&image, range, bias});

  tables_.slots[image.number()] = {range.start, -range.start};
  binding_tables::range& listed = tables_.ranges[bindings_.size() - 1];
  listed.negated_start = -range.start;
  listed.negated_bias = -bias;
  publish(listed.negated_end, -range.end);
  return bound;
}

// No search finds the image any more, and none of its landings matches.
void image_bindings::unbind(binding& bound) {
  bound.is_bound = false;
  publish(tables_.ranges[&bound - bindings_.data()].negated_start, no_key);
  publish(tables_.slots[bound.image->number()].negated_start, no_key);
}

void image_bindings::note_direct_branch(offset at) {
  const point* reached = shared_.regions().locate(at);
  if (reached == nullptr) return;
  for (binding& left : bindings_) {
    if (left.image->number() != reached->pc >> shared_image::number_shift ||
        left.image->range().contains(reached->pc))
      continue;
    left.image->is_entangled = true;
    unbind(left);
  }
}

bool image_bindings::invalidate(address_range range) {
  std::erase_if(refused_, [&](address_range other) { return other.overlaps(range); });
  bool found = false;
  for (binding& bound : bindings_) {
    if (!bound.may_be_running || !bound.range.overlaps(range)) continue;
    unbind(bound);
    bound.may_be_running = false;
    found = true;
  }
  if (found) wait_until_all_have_stopped();
  return found;
}

bool image_bindings::close() {
  return !std::exchange(is_closed_, true) && invalidate(all_addresses);
}

// Shared code can't be given traps. The stops are only peeked at, and are served in their turn.
void image_bindings::wait_until_all_have_stopped() const {
  std::vector<traced_thread*> interrupted;
  for (traced_thread* thread : space_.threads) {
    if (thread->is_in_source_code && thread->task.interrupt()) interrupted.push_back(thread);
  }
  const std::uint64_t deadline_ns = monotonic_ns() + interrupt_patience_ns;
  for (traced_thread* thread : interrupted) (void)thread->task.stops_by(deadline_ns);
}

}  // namespace bts::translate
