// SPDX-License-Identifier: MIT
#include "maps/code_tracker.hpp"

#include <algorithm>

#include "maps/code_writers.hpp"

namespace bts {
namespace {

// Of one mapping, when all of it is saved at once.
constexpr std::uint64_t most_saved_bytes = std::uint64_t{256} << 20;

code_area region_of(const maps_entry& entry) {
  code_area region;
  region.range = entry.range;
  region.file = entry.file;
  region.displacement = entry.file.inode == 0 ? 0 : entry.address_of(file_position{});
  region.readable = entry.readable;
  region.can_change = entry.writable || entry.shared;
  return region;
}

// The kernel splits and merges mappings as it likes, so their bounds don't count.
bool same_code(const code_area& known, const code_area& seen) {
  return known.file == seen.file && known.displacement == seen.displacement &&
         known.readable == seen.readable && (known.can_change || !seen.can_change);
}

std::vector<address_range> without(const std::vector<address_range>& ranges, address_range hole) {
  std::vector<address_range> rest;
  for (const address_range& range : ranges) {
    if (!range.overlaps(hole)) {
      rest.push_back(range);
      continue;
    }
    if (range.start < hole.start) rest.push_back({range.start, hole.start});
    if (hole.end < range.end) rest.push_back({hole.end, range.end});
  }
  return rest;
}

address_range intersection(address_range a, address_range b) {
  return {std::max(a.start, b.start), std::min(a.end, b.end)};
}

// Calls `visit` for each region that overlaps the range.
template <typename Regions, typename Visit>
void for_each_in(Regions& regions, address_range range, Visit visit) {
  auto it = regions.upper_bound(range.start);
  if (it != regions.begin()) --it;
  for (; it != regions.end() && it->first < range.end; ++it) {
    if (it->second.range.overlaps(range)) visit(it->second);
  }
}

}  // namespace

void code_tracker::inherit(const code_tracker& parent) {
  regions_ = parent.regions_;
  saved_pages_ = parent.saved_pages_;
  distrusted_files_ = parent.distrusted_files_;
}

void code_tracker::refresh(pid_t tid, address_range replaced, origin added_from) {
  const auto entries = maps_.read(tid);
  if (!entries && entries.error().code == error_code::permission_denied) distrust(std::nullopt);
  if (entries && !entries->empty()) update(tid, *entries, all_addresses, replaced, added_from);
}

// Describing code from a file takes the entries around it too, and so does telling code that was
// moved to huge pages from a JIT's. So only a JIT that has made much code takes the short way.
void code_tracker::refresh_only(pid_t tid, address_range changed, address_range replaced,
                                origin added_from) {
  constexpr std::size_t many_regions = 128;
  const auto entries = regions_.size() > many_regions ? maps_.query_code(changed) : std::nullopt;
  const auto has_file = [](const maps_entry& entry) { return entry.file.inode != 0; };
  if (!entries || std::ranges::any_of(*entries, has_file))
    return refresh(tid, replaced, added_from);
  update(tid, *entries, changed, replaced, added_from);
}

void code_tracker::update(pid_t tid, const std::vector<maps_entry>& entries, address_range scope,
                          address_range replaced, origin added_from) {
  // What was known within the scope is taken out, and put back as far as the entries confirm it.
  region_map before;
  for_each_in(regions_, scope, [&](const code_area& known) { before[known.range.start] = known; });
  for (auto [start, known] : before) {
    regions_.erase(start);
    for (const address_range& part : without({known.range}, scope)) {
      known.range = part;
      regions_[part.start] = known;
    }
  }

  std::vector<std::pair<const maps_entry*, code_area>> added;
  for (const maps_entry& entry : entries) {
    if (!entry.executable || entry.range.overlaps(excluded_)) continue;
    const address_range in_scope = intersection(entry.range, scope);
    code_area seen = region_of(entry);
    std::vector<address_range> unknown{in_scope};
    for_each_in(before, in_scope, [&](code_area known) {
      if (!same_code(known, seen)) return;
      for (const address_range& part : without({intersection(known.range, in_scope)}, replaced)) {
        known.range = part;
        regions_[part.start] = known;
        unknown = without(unknown, part);
      }
    });
    seen.may_differ = added_from == origin::other_memory;
    for (const address_range& part : unknown) {
      seen.range = part;
      added.emplace_back(&entry, seen);
    }
  }

  for (const auto& [start, old] : before) {
    std::vector<address_range> gone{old.range};
    for_each_in(regions_, old.range,
                [&](const code_area& stays) { gone = without(gone, stays.range); });
    for (const address_range& range : gone) {
      drop_saved(range);
      listener_.changed(range);
      listener_.unmapped(old.mapping, range);
    }
  }
  if (added.empty()) return;
  for (const auto& [entry, region] : added) listener_.found(region.range, region.file);
  // Only a file can be written through a descriptor that note_descriptor() has found harmless.
  const bool is_whole = scope.size() == all_addresses.size();
  const code_writers writers = is_whole ? find_code_writers(tid, entries) : code_writers();
  if (writers.reach_all_memory) distrust(std::nullopt);
  for (auto& [entry, region] : added) {
    region.can_change |= writers.can_write(region.file);
    region.may_differ |=
        added_from == origin::running_process && has_edited_pages(tid, region.range);
    described_mapping described = describe_mapping(tid, *entry, region.range, entries, memory_);
    region.mapping = std::move(described.mapping);
    region.version = described.version;
    add(std::move(region));
  }
}

void code_tracker::add(code_area region) {
  region.can_change |= distrusts_all_ || distrusted_files_.contains(region.file);
  region.may_differ |= region.can_change || !region.mapping->has_file;
  const code_area& stored = regions_[region.range.start] = std::move(region);
  listener_.mapped(stored.mapping);
  // An image without a file is saved whole for the sake of its symbols.
  const bool is_image = !stored.mapping->has_file && !stored.can_change &&
                        (stored.file.inode != 0 || stored.mapping->path == "[vdso]");
  if (!is_image && (!stored.may_differ || observed_)) return;
  save(stored.range, validity::from_now);
  if (!observed_ && stored.range.size() > most_saved_bytes)
    listener_.left_unsaved({stored.range.start + most_saved_bytes, stored.range.end});
}

void code_tracker::rewritten(address_range range) {
  for_each_in(regions_, range, [&](code_area& region) {
    const address_range part = intersection(region.range, range);
    region.may_differ = true;
    listener_.changed(part);
    if (!observed_) save({page_floor(part.start), page_ceiling(part.end)}, validity::from_now);
  });
}

void code_tracker::distrust(std::optional<file_identity> file) {
  distrusts_all_ |= !file;
  for (auto& [start, region] : regions_) {
    if (region.can_change || (file && region.file.inode != file->inode)) continue;
    if (file) distrusted_files_.insert(region.file);
    region.can_change = region.may_differ = true;
    listener_.changed(region.range);
  }
}

void code_tracker::note_descriptor(pid_t tid, int descriptor) {
  const code_writers writers = find_code_writers(tid, descriptor);
  if (writers.reach_all_memory) distrust(std::nullopt);
  for (const file_identity& file : writers.files) distrust(file);
}

void code_tracker::observe(const code_area& region, std::uint64_t address,
                           std::span<const std::uint8_t> code) {
  if (!region.may_differ) return;
  while (!code.empty()) {
    const std::uint64_t page = page_floor(address);
    const std::size_t offset = address - page;
    const auto part = code.first(std::min(code.size(), page_size - offset));
    const auto known = saved_pages_.find(page);
    if (known == saved_pages_.end() ||
        !std::equal(part.begin(), part.end(), &known->second->contents[offset])) {
      std::array<std::uint8_t, page_size> contents{};
      (void)memory_.read(page, contents);
      std::copy(part.begin(), part.end(), &contents[offset]);
      save_page(page, contents, validity::from_now);
    }
    address += part.size();
    code = code.subspan(part.size());
  }
}

void code_tracker::rescan(pid_t tid, address_range range) {
  for_each_in(regions_, range, [&](code_area& region) {
    if (region.can_change && !observed_) save(region.range, validity::since_rescan);
    if (region.may_differ || region.lost_file) return;
    region.lost_file = !is_still_there(tid, region.mapping->path, region.file);
    if (region.lost_file) save(region.range, validity::since_mapped);
  });
}

void code_tracker::save(address_range range, validity valid) {
  const std::uint64_t end = range.start + std::min(range.size(), most_saved_bytes);
  for (std::uint64_t page = range.start; page < end; page += page_size) {
    std::array<std::uint8_t, page_size> contents;
    if (memory_.read(page, contents).size() < page_size) continue;
    const bool blank = std::all_of(contents.begin(), contents.end(), [](auto b) { return b == 0; });
    if (!blank || saved_pages_.contains(page)) save_page(page, contents, valid);
  }
}

// Reports only the part that differs from what was saved before.
void code_tracker::save_page(std::uint64_t page, std::span<const std::uint8_t> contents,
                             validity valid) {
  auto& saved = saved_pages_[page];
  std::size_t first = 0;
  std::size_t end = page_size;
  if (saved) {
    while (first < end && saved->contents[first] == contents[first]) ++first;
    while (first < end && saved->contents[end - 1] == contents[end - 1]) --end;
    if (first == end) return;
  }
  const auto copy = [&](std::size_t from, std::size_t to) {
    return std::make_shared<const code_copy>(
        code_copy{page + from, bytes(contents.data() + from, contents.data() + to)});
  };
  saved = copy(0, page_size);
  listener_.saved(end - first == page_size ? saved : copy(first, end), valid);
}

void code_tracker::drop_saved(address_range range) {
  saved_pages_.erase(saved_pages_.lower_bound(range.start), saved_pages_.lower_bound(range.end));
}

const code_area* code_tracker::find(std::uint64_t address) const {
  auto it = regions_.upper_bound(address);
  if (it == regions_.begin()) return nullptr;
  return (--it)->second.range.contains(address) ? &it->second : nullptr;
}

const code_area* code_tracker::find_or_refresh(pid_t tid, std::uint64_t address) {
  if (const code_area* region = find(address)) return region;
  refresh(tid, {}, origin::running_process);
  return find(address);
}

bool code_tracker::overlaps(address_range range) const {
  bool found = false;
  for_each_in(regions_, range, [&](const code_area&) { found = true; });
  return found;
}

std::vector<std::shared_ptr<const code_mapping>> code_tracker::mappings() const {
  std::vector<std::shared_ptr<const code_mapping>> list;
  for (const auto& [start, region] : regions_) {
    list.push_back(region.mapping);
    if (region.mapping->start == start && region.mapping->end == region.range.end) continue;
    code_mapping part = *region.mapping;
    const bool has_offsets = region.file.inode != 0 || part.path.starts_with('/');
    if (has_offsets) part.file_offset += start - part.start;
    part.start = start;
    part.end = region.range.end;
    list.back() = std::make_shared<const code_mapping>(std::move(part));
  }
  return list;
}

std::vector<std::shared_ptr<const code_copy>> code_tracker::saved_code() const {
  std::vector<std::shared_ptr<const code_copy>> list;
  list.reserve(saved_pages_.size());
  for (const auto& [page, copy] : saved_pages_) list.push_back(copy);
  return list;
}

}  // namespace bts
