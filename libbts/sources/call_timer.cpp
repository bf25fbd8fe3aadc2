// SPDX-License-Identifier: MIT
#include "sources/call_timer.hpp"

#include <algorithm>
#include <atomic>

#include "x86/registers.hpp"

namespace bts {
namespace {

std::size_t hash_of(std::uint64_t value, unsigned bits) {
  return value * call_table::hash_factor >> (64 - bits);
}

void free_entry(timed_call& call) {
  call.return_address = 0;
  std::atomic_ref(call.key).store(0, std::memory_order_release);
}

}  // namespace

call_table& call_timer::table() {
  if (shared_ == nullptr && !own_) own_ = std::make_unique<call_table>();
  return shared_ != nullptr ? *shared_ : *own_;
}

std::span<timed_call> call_timer::bucket_of(std::uint64_t key) {
  return table().buckets[hash_of(key, call_table::bucket_bits)];
}

std::span<std::uint64_t> call_timer::sites_near(std::uint64_t return_address) {
  return {&table().sites[hash_of(return_address, call_table::site_bits)], call_table::site_tries};
}

std::uint64_t* call_timer::find_site(std::uint64_t return_address) {
  for (std::uint64_t& site : sites_near(return_address))
    if (site / 2 == return_address) return &site;
  return nullptr;
}

bool call_timer::knows_site(std::uint64_t return_address) {
  return find_site(return_address) != nullptr;
}

// A site that is pushed out costs a stop when it is next met, and is then added again.
void call_timer::add_site(std::uint64_t return_address, bool sees_call) {
  const std::span<std::uint64_t> near = sites_near(return_address);
  const auto free = std::ranges::find(near, 0);
  std::atomic_ref(free != near.end() ? *free : near.front())
      .store(2 * return_address + sees_call, std::memory_order_release);
}

void call_timer::forget(address_range gone) {
  if (shared_ == nullptr && !own_) return;
  for (std::uint64_t& site : table().sites)
    if (gone.contains(site / 2)) site = 0;
  for (auto& bucket : table().buckets)
    for (timed_call& call : bucket)
      if (call.return_address != 0 && gone.contains(call.return_address)) free_entry(call);
}

void call_timer::take_sites_of(const call_timer& parent) {
  if (const call_table* theirs = parent.shared_ != nullptr ? parent.shared_ : parent.own_.get())
    std::ranges::copy(theirs->sites, table().sites);
}

bool call_timer::begin(std::uint64_t key, std::uint64_t return_address, std::uint64_t function,
                       std::uint64_t now) {
  const std::span<timed_call> bucket = bucket_of(key);
  auto entry = std::ranges::find(bucket, key, &timed_call::key);
  if (entry == bucket.end()) {
    entry = std::ranges::find_if(bucket, [key](timed_call& call) {
      std::uint64_t free = 0;
      return std::atomic_ref(call.key).compare_exchange_strong(free, key);
    });
    if (entry == bucket.end()) return false;
  } else if (const std::uint64_t* site = find_site(return_address);
             entry->return_address == return_address && site != nullptr && *site % 2 != 0) {
    return true;  // A new call from there would have removed the entry.
  }
  *entry = {key, return_address, function, now, 0};
  return true;
}

std::optional<timed_call> call_timer::take(std::uint64_t key) {
  const std::span<timed_call> bucket = bucket_of(key);
  const auto entry = std::ranges::find(bucket, key, &timed_call::key);
  if (entry == bucket.end()) return std::nullopt;
  const timed_call taken = *entry;
  free_entry(*entry);
  return taken;
}

void call_timer::sweep(const process_memory& memory, std::size_t word_size) {
  constexpr std::size_t worthwhile = 64;
  constexpr std::int64_t most_patience = 1 << 24;
  std::size_t freed = 0;
  for (auto& bucket : table().buckets) {
    for (timed_call& call : bucket) {
      // A goroutine's keys are no addresses. They come again, and so do not pile up.
      if (call.key == 0 || call.key >= end_of_user_space) continue;
      std::uint64_t stacked = 0;
      (void)memory.read(call.key, {reinterpret_cast<std::uint8_t*>(&stacked), word_size});
      if (stacked != 0 && stacked == call.return_address) continue;
      free_entry(call);
      ++freed;
    }
  }
  // Sweeps become rare while the table is full of calls that are really under way.
  last_patience_ = freed >= worthwhile ? 0 : std::min(4 * last_patience_ + 256, most_patience);
  table().patience = last_patience_;
}

void call_timer::move_to(call_table& shared, std::uint64_t address) {
  shared = table();
  own_.reset();
  shared_ = &shared;
  shared_address_ = address;
}

void call_timer::take_back() {
  if (shared_ == nullptr) return;
  own_ = std::make_unique<call_table>(*shared_);
  shared_ = nullptr;
  shared_address_ = 0;
}

}  // namespace bts
