// SPDX-License-Identifier: MIT
#include "views/wait_wording.hpp"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>

#include <fmt/core.h>

#include <bts/escape.hpp>
#include <bts/time.hpp>

#include "views/time_wording.hpp"
#include "views/wording.hpp"

namespace bts::tool {
namespace {

constexpr std::size_t most_waiters_named = 8;

std::string futex_text(const thread_wait& wait) {
  const std::string_view what = wait.kind == wait_kind::rwlock      ? "read-write lock"
                                : wait.kind == wait_kind::condition ? "condition variable"
                                                                    : name(wait.kind);
  if (!wait.address) return fmt::format("a {}", what);
  if (wait.variable.empty()) return fmt::format("the {} at {:#x}", what, *wait.address);
  return fmt::format("{} {} ({:#x})", what, name_text(wait.variable), *wait.address);
}

// "has waited 1.95 s for ...".
std::string waiting_text(const thread_wait& wait) {
  const std::string what = awaited_text(wait) + (wait.has_timeout ? ", with a timeout" : "");
  if (wait.began_before_recording)
    return fmt::format("has waited {} since before the recording began{}", what,
                       wait.since_ns ? ", " + duration_text(wait.duration_ns) + " ago" : "");
  if (!wait.since_ns) return "waits " + what;
  return fmt::format("has waited {} {}", duration_text(wait.duration_ns), what);
}

// "took it in deposit (bank.c:14), 2.00 s ago".
std::string taking_text(resolver& code, const thread_wait& wait) {
  if (wait.taken_at.empty()) return "the trace does not show where it took it";
  const lock_site& first = *wait.taken_at.front();
  std::string text = first.is_certain ? "took it" : "probably took it";
  for (const auto& site : wait.taken_at)
    text += (site.get() == &first ? " in " : " or in ") +
            place_text(code, *site->at, site->inline_depth);
  if (wait.taken_at.size() > 1) return text;
  if (!first.sequence) return text + ", before its history begins";
  if (!first.time_ns || !wait.since_ns) return text;
  const std::uint64_t now = *wait.since_ns + wait.duration_ns;
  return text + ", " + duration_text(now - std::min(now, *first.time_ns)) + " ago";
}

// Empty if there is nothing to say.
std::string holder_text(resolver& code, const thread_wait& wait) {
  const pid_t tid = wait.holder.tid;
  const std::string taking = (wait.taken_at.empty() ? "; " : ", and ") + taking_text(code, wait);
  if (wait.kind == wait_kind::join) return "";
  switch (wait.state_of_holder) {
    case holder_state::present:
      if (tid == wait.thread.tid) return "it holds that itself" + taking;
      return fmt::format("thread {} holds it{}", tid, taking);
    case holder_state::exited:
      return fmt::format("thread {} exited while holding it{}", tid, taking);
    case holder_state::forked:
      return fmt::format("thread {} of the parent held it at the fork, so none can release it",
                         tid);
    case holder_state::untraced:
      return fmt::format("thread {} holds it, which has exited or is not in the trace", tid);
    default:
      return wait.kind == wait_kind::mutex || wait.kind == wait_kind::rwlock
                 ? "the lock does not say who holds it"
                 : "";
  }
}

json_fields site_fields(resolver& code, const lock_site& site) {
  json_fields fields;
  add_place(fields, code, *site.at, site.inline_depth).flag("certain", site.is_certain);
  if (site.sequence) fields.number("seq", *site.sequence);
  if (site.time_ns) fields.number("time_ns", *site.time_ns);
  return fields;
}

}  // namespace

std::string awaited_text(const thread_wait& wait) {
  const std::string call = system_call_text(wait.number, wait.is_32_bit);
  const std::string on = wait.descriptor ? fmt::format(" on fd {}", *wait.descriptor) : "";
  switch (wait.kind) {
    case wait_kind::system_call:
      return "in " + call + on;
    case wait_kind::join:
      return fmt::format("for thread {} to end", wait.holder.tid);
    case wait_kind::child:
      return wait.child != 0 ? fmt::format("for process {}", wait.child) : "for a child process";
    case wait_kind::sleep:
      return "for a sleep to end";
    case wait_kind::input:
      return "for input" + on;
    case wait_kind::output:
      return "for room to write" + on;
    case wait_kind::connection:
      return "for a connection" + on;
    case wait_kind::events:
      return "for events" + on + (call == "restart_syscall" ? "" : " in " + call);
    case wait_kind::signal:
      return "for a signal";
    case wait_kind::file_lock:
      return "for a file lock" + on;
    default:
      return "for " + futex_text(wait);
  }
}

std::vector<std::string> wait_details(resolver& code, const wait_graph& waits, thread_id thread) {
  std::vector<std::string> lines;
  if (const thread_wait* wait = waits.of(thread)) {
    lines.push_back("it " + waiting_text(*wait));
    if (const std::string holder = holder_text(code, *wait); !holder.empty())
      lines.push_back("  " + holder);
  }
  std::map<std::uint64_t, std::vector<const thread_wait*>> by_lock;
  for (const thread_wait* other : waits.held_up_by(thread))
    if (other->thread.id != thread) by_lock[other->address.value_or(0)].push_back(other);
  for (const auto& [address, others] : by_lock) {
    std::string text = fmt::format("it holds {}, and so holds up thread{}", futex_text(*others[0]),
                                   others.size() > 1 ? "s" : "");
    for (std::size_t index = 0; index < std::min(others.size(), most_waiters_named); ++index)
      text += fmt::format(" {}", others[index]->thread.tid);
    if (others.size() > most_waiters_named)
      text += fmt::format(" and {} more", others.size() - most_waiters_named);
    lines.push_back(std::move(text));
  }
  return lines;
}

void print_deadlocks(resolver& code, const wait_graph& waits, output& out) {
  for (const deadlock& cycle : waits.deadlocks()) {
    out.line();
    out.line(fmt::format("A deadlock of {}:", count_text(cycle.size(), "thread")), style::alarm);
    for (const thread_wait* wait : cycle) {
      const std::string where =
          wait->caller ? ", in " + place_text(code, *wait->caller, wait->inline_depth) + "," : "";
      out.line(fmt::format("  thread {}{} {}", wait->thread.tid, where, waiting_text(*wait)),
               style::heading);
      if (const std::string holder = holder_text(code, *wait); !holder.empty())
        out.line("    " + holder);
    }
  }
}

std::string wait_object(resolver& code, const thread_wait& wait) {
  json_fields fields;
  fields.text("kind", name(wait.kind)).number("tid", wait.thread.tid);
  fields.text("system_call", system_call_text(wait.number, wait.is_32_bit));
  if (wait.descriptor) fields.number("descriptor", *wait.descriptor);
  if (wait.child != 0) fields.number("child", wait.child);
  if (wait.address) fields.address("address", *wait.address).flag("timeout", wait.has_timeout);
  if (!wait.variable.empty()) fields.text("variable", wait.variable);
  if (wait.since_ns)
    fields.number("since_ns", *wait.since_ns).number("duration_ns", wait.duration_ns);
  fields.flag("before_recording", wait.began_before_recording);
  if (wait.caller) {
    json_fields caller;
    fields.raw("caller", add_place(caller, code, *wait.caller, wait.inline_depth).object());
  }
  if (wait.state_of_holder == holder_state::unknown) return fields.object();
  fields.number("holder", wait.holder.tid).text("holder_state", name(wait.state_of_holder));
  const auto encode = [&](const auto& site) { return site_fields(code, *site).object(); };
  return fields.raw("taken_at", json_array(wait.taken_at, encode)).object();
}

std::string deadlock_cause_object(resolver& code, const deadlock& cycle) {
  std::vector<std::string> places;
  for (const thread_wait* wait : cycle) {
    json_fields waiter;
    waiter.text("role", "waiter").number("tid", wait->thread.tid);
    if (wait->caller) add_place(waiter, code, *wait->caller, wait->inline_depth);
    places.push_back(waiter.object());
    for (const auto& site : wait->taken_at)
      places.push_back(
          site_fields(code, *site).text("role", "locker").number("tid", wait->holder.tid).object());
  }
  json_fields fields;
  fields.text("kind", "deadlock").flag("crash", false).number("tid", cycle.front()->thread.tid);
  return fields.raw("places", json_array(places, std::identity())).object();
}

}  // namespace bts::tool
