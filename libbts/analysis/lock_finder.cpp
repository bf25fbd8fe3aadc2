// SPDX-License-Identifier: MIT
// A trace shows the calls that lock and unlock, but not their arguments. The address of a global
// lock can be read from the code before the call. Any other is taken to be released in the reverse
// order of taking. Where the history is too short, the code of the functions that are still on the
// stack shows which calls they must have passed.
#include "analysis/lock_finder.hpp"

#include <algorithm>
#include <iterator>
#include <map>
#include <ranges>
#include <set>
#include <string_view>
#include <unordered_map>

#include <bts/backtrace.hpp>
#include <bts/time.hpp>

#include "analysis/machinery.hpp"
#include "analysis/resolver_state.hpp"
#include "analysis/straight_line.hpp"
#include "x86/call_arguments.hpp"

namespace bts {
namespace {

using open_lock = lock_finder::open_lock;

constexpr std::uint64_t records_searched_for_locks = 1 << 24;
constexpr std::size_t frames_searched_for_locks = 64;
constexpr std::size_t longest_function_read = 256 << 10;
// Failed attempts look like locks that are never released.
constexpr std::size_t most_open_locks = 64;
constexpr std::size_t most_lock_sites = 4;

enum class lock_effect : std::uint8_t { none, takes, releases };

bool mentions(std::string_view name, std::string_view part) {
  return name.find(part) != std::string_view::npos;
}

// For the C library's own functions, through which every lock goes.
lock_effect effect_of_primitive(std::string_view name) {
  name.remove_prefix(std::min(name.find_first_not_of('_'), name.size()));
  if ((!name.starts_with("pthread_mutex_") && !name.starts_with("pthread_rwlock_")) ||
      !name.ends_with("lock") || name.ends_with("_cond_lock"))
    return lock_effect::none;
  return name.ends_with("unlock") ? lock_effect::releases : lock_effect::takes;
}

// Also for what wraps them, such as std::lock_guard where it is not inlined.
lock_effect effect_by_name(std::string_view name) {
  if (name.starts_with("pthread_")) return effect_of_primitive(name);
  const std::string_view last = name.substr(name.rfind(':') + 1);
  if (mentions(last, "unlock") || mentions(last, "Unlock")) return lock_effect::releases;
  const bool is_about_locks = last.starts_with("lock") || last.starts_with("~lock") ||
                              last.ends_with("_lock") || last.ends_with("Lock");
  if (!is_about_locks) return lock_effect::none;
  return last.starts_with('~') ? lock_effect::releases : lock_effect::takes;
}

wait_kind kind_of_lock(std::string_view function) {
  return mentions(function, "rwlock") || mentions(function, "shared_mutex") ? wait_kind::rwlock
                                                                            : wait_kind::mutex;
}

// A guard's constructor has itself as its first argument.
std::optional<std::uint64_t> lock_passed(const call_in_code& call, std::string_view callee) {
  return call.arguments[0] || !callee.starts_with("std::") ? call.arguments[0] : call.arguments[1];
}

void release(std::vector<open_lock>& open, wait_kind kind, std::optional<std::uint64_t> address) {
  auto found = open.rend();
  if (address) found = std::ranges::find(open.rbegin(), open.rend(), address, &open_lock::address);
  if (found == open.rend())
    found = std::find_if(open.rbegin(), open.rend(), [&](const open_lock& each) {
      return each.kind == kind && !(address && each.address);
    });
  if (found == open.rend()) return;
  // A function that holds two locks may let go of the first, as it walks a list hand over hand.
  for (open_lock& each : open) {
    if (&each != &*found && !found->address && !each.address && each.kind == kind && each.site.at &&
        found->site.at && each.site.at->function == found->site.at->function)
      each.other_site = found->site;
  }
  open.erase(std::next(found).base());
}

struct function_code {
  std::span<const std::uint8_t> bytes;  // Empty if they can't be had.
  std::uint64_t start = 0;
  bool is_32_bit = false;
};

function_code code_around(const place& where) {
  if (!where.function || !where.mapping || !known(where).owner->binary()) return {};
  const code_module& module = *known(where).owner;
  const std::uint64_t start = where.address - where.function_offset;
  const std::span<const std::uint8_t> code = module.code(*where.mapping, start);
  return {code.first(std::min({code.size(), where.function->size, longest_function_read})), start,
          module.binary()->is_32_bit()};
}

class function_calls {
 public:
  // Of the function that holds `where`.
  const std::vector<call_in_code>& around(const place& where) {
    const auto [entry, is_new] =
        calls_.try_emplace({where.function, where.address - where.function_offset});
    if (!is_new) return entry->second;
    const function_code code = code_around(where);
    return entry->second = find_calls(code.bytes, code.start, code.is_32_bit);
  }

  const call_in_code* at(const place& site) {
    const std::vector<call_in_code>& calls = around(site);
    const auto found = std::ranges::lower_bound(calls, site.address, {}, &call_in_code::address);
    return found != calls.end() && found->address == site.address ? &*found : nullptr;
  }

 private:
  std::map<std::pair<const function_info*, std::uint64_t>, std::vector<call_in_code>> calls_;
};

class lock_call_observer final : public call_observer {
 public:
  explicit lock_call_observer(resolver& code) : code_(code) {}

  // A lock is taken only once the call returns.
  void on_leave(call_stack stack, sequence_number /*now*/, frame_end why) override {
    if (why == frame_end::lost) open.clear();
    const call_frame& frame = stack.back();
    if (why != frame_end::returned || frame.is_stub || !frame.entry->function) return;
    const auto [effect, is_new] = effects_.try_emplace(frame.entry->function);
    if (is_new) effect->second = effect_of_primitive(name_at(*frame.entry));
    if (effect->second == lock_effect::none) return;

    const open_lock lock = describe(stack, effect->second);
    if (effect->second == lock_effect::releases) return release(open, lock.kind, lock.address);
    if (open.size() == most_open_locks) open.erase(open.begin());
    open.push_back(lock);
  }

  std::vector<open_lock> open;

 private:
  // Looks outwards past the library and the program's own wrappers.
  open_lock describe(call_stack stack, lock_effect effect) {
    open_lock lock{.kind = kind_of_lock(name_at(*stack.back().entry))};
    for (std::size_t index = stack.size(); index-- > 0;) {
      if (!stack[index].call_site) break;
      const place& site = *stack[index].call_site;
      if (site.is_stub() || stack[index].origin == frame_origin::signal) continue;
      if (const call_in_code* call = lock.address ? nullptr : calls_.at(site))
        lock.address = lock_passed(*call, name_at(*stack[index].entry));
      const auto [depth, is_new] = own_depths_.try_emplace(&site);
      if (is_new) depth->second = own_inline_depth(code_, site);
      if (depth->second || !lock.site.at)
        lock.site = {&site, depth->second.value_or(0), stack[index].since};
      const bool is_wrapper = effect_by_name(name_at(site)) == effect;
      if (depth->second && !is_wrapper) break;
    }
    return lock;
  }

  resolver& code_;
  function_calls calls_;
  std::unordered_map<const function_info*, lock_effect> effects_;
  std::unordered_map<const place*, std::optional<std::size_t>> own_depths_;
};

// The locks that a function has taken by the time it gets to `position`, the latest first.
std::vector<open_lock> locks_before(resolver& code, thread_id thread, const place& position,
                                    function_calls& calls) {
  const sequence_number now = code.source().records(thread).range().total;
  std::vector<open_lock> open;
  const function_code function = code_around(position);
  const std::set<std::uint64_t> before = find_instructions_before(
      function.bytes, function.start, function.is_32_bit, position.address);
  for (const call_in_code& call : calls.around(position)) {
    // In a loop, all calls lead to the position, but those of this round lie before it as a rule.
    if (call.next > position.address) break;
    if (call.target == 0 || !before.contains(call.address)) continue;
    const std::string_view callee = name_at(code.locate(thread, now, call.target));
    const lock_effect effect = effect_by_name(callee);
    if (effect == lock_effect::none) continue;
    const place& site = code.locate(thread, now, call.address);
    const open_lock lock{{&site, own_inline_depth(code, site).value_or(0)},
                         kind_of_lock(callee),
                         lock_passed(call, callee)};
    // Such a release may lie on a path that was not taken, and the lock is known to be held.
    if (effect == lock_effect::releases && !lock.address) release(open, lock.kind, lock.address);
    if (effect == lock_effect::takes) open.push_back(lock);
  }
  std::ranges::reverse(open);
  return open;
}

bool began_in_trace(const trace& source, thread_id thread) {
  return std::ranges::any_of(source.events(thread), [](const event& happened) {
    const auto* started = std::get_if<thread_started>(&happened.what);
    return (started && started->parent_tid != 0) ||
           std::holds_alternative<program_executed>(happened.what);
  });
}

// A waiter on a read-write lock sleeps on one of two words inside it.
bool is_lock_of(const thread_wait& wait, std::uint64_t lock) {
  const std::uint64_t offset = wait.address.value_or(0) - lock;
  return wait.kind == wait_kind::rwlock ? offset == 8 || offset == 12 : offset == 0;
}

}  // namespace

lock_finder::lock_finder(resolver& code, thread_id holder) {
  const history records = code.source().records(holder).last(records_searched_for_locks);
  lock_call_observer observer(code);
  walk_calls(code, holder, records.range(), observer);
  const thread_times times = times_of(code.source(), holder);
  for (open_lock lock : observer.open | std::views::reverse) {
    if (!lock.site.at) continue;
    if (!times.empty()) lock.site.time_ns = times.time_of(*lock.site.sequence).ns;
    in_history_.push_back(lock);
  }
  has_whole_history_ = records.range().oldest == 0 && began_in_trace(code.source(), holder) &&
                       std::none_of(records.begin(), records.end(), loses_branches);

  const backtrace stack = backtrace::of(code, holder);
  function_calls calls;
  for (std::size_t index = 0; index < std::min(stack.size(), frames_searched_for_locks); ++index) {
    // The history has all that a function has done whose call it has.
    const bool is_call_seen = index + 1 < stack.size() && stack[index + 1].is_in_history &&
                              stack[index].since > records.range().oldest;
    if (const place& position = *stack[index].at; !is_call_seen && own_inline_depth(code, position))
      std::ranges::copy(locks_before(code, holder, position, calls), std::back_inserter(in_code_));
  }
}

std::vector<std::shared_ptr<const lock_site>> lock_finder::find(const thread_wait& wait) const {
  std::vector<lock_site> sites;
  for (const std::vector<open_lock>* locks : {&in_history_, &in_code_}) {
    const auto named = std::ranges::find_if(*locks, [&](const open_lock& each) {
      return each.address && is_lock_of(wait, *each.address);
    });
    if (named != locks->end()) {
      lock_site site = named->site;
      site.is_certain = true;
      return {std::make_shared<const lock_site>(site)};
    }
    for (const open_lock& each : *locks) {
      if (each.address || each.kind != wait.kind) continue;
      for (const lock_site& site : {each.site, each.other_site})
        if (site.at && sites.size() < most_lock_sites &&
            std::ranges::count(sites, site.at, &lock_site::at) == 0)
          sites.push_back(site);
    }
    if (has_whole_history_ && !sites.empty()) break;
  }
  std::vector<std::shared_ptr<const lock_site>> found;
  for (lock_site& site : sites) {
    site.is_certain = has_whole_history_ && sites.size() == 1 && site.sequence;
    found.push_back(std::make_shared<const lock_site>(site));
  }
  return found;
}

}  // namespace bts
