// SPDX-License-Identifier: MIT
// Which threads, and which moments of them, are worth a diagnosis.
#include <fnmatch.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <ranges>
#include <string>
#include <unordered_map>

#include "analysis/findings.hpp"
#include "analysis/resolver_state.hpp"
#include "symbols/name_pattern.hpp"

namespace bts {
namespace {

// A build may have thousands of children that exit with 1 as their answer. Only the last few are
// searched for a panic or a sanitizer's report.
constexpr std::size_t most_failed_children = 32;

struct process_threads {
  std::vector<thread_info> threads;
  const thread_info* principal = nullptr;  // The one that ended the process; null if none did.
  bool has_signal = false;                 // It was struck by one, fatal or not.
  bool has_failed = false;
};

// Or has done nothing since the handler returned.
bool is_handling_fault(const trace& source, thread_id thread) {
  return std::ranges::any_of(handled_faults(source, thread), [&](const auto& fault) {
    return fault->outcome == handler_outcome::running ||
           fault->returned_at == source.records(thread).range().total;
  });
}

void find_principal(const trace& source, process_threads& process) {
  for (const thread_info& thread : process.threads) {
    const thread_ended* end = find_end(source, thread.id);
    if (find_fatal_signal(source, thread.id)) {
      process.principal = &thread;
      process.has_signal = process.has_failed = true;
      return;
    }
    if (!end || end->detached || !end->ended_process) continue;
    process.principal = &thread;
    process.has_failed = end->wait_status != 0;
    process.has_signal = !handled_faults(source, thread.id).empty();
  }
}

// Whether the thread was still at work when the run ended, or the recording did.
bool was_cut_short(const trace& source, const thread_info& thread) {
  const thread_ended* end = find_end(source, thread.id);
  return !end || end->detached || WIFSIGNALED(end->wait_status);
}

// After a fault, the other threads are bystanders. After a signal from outside, such as a
// watchdog's, any of them may be the one that hung.
bool is_own_doing(const diagnosis& found) {
  return found.kind() > cause_kind::signal ||
         (found.kind() == cause_kind::signal && found.is_crash() &&
          (!found.machinery().empty() || found.signal() == SIGTRAP));
}

// A handler that sends its signal to the whole process may be killed through another thread, or
// leave it to one to exit. The thread that had the fault is still the one to ask.
diagnosis diagnose_end(resolver& code, const process_threads& process) {
  diagnosis found = diagnosis::of(code, process.principal->id);
  if (found.kind() > cause_kind::signal || !process.has_failed) return found;
  for (const thread_info& thread : process.threads) {
    if (&thread == process.principal || !is_handling_fault(code.source(), thread.id)) continue;
    if (diagnosis other = diagnosis::of(code, thread.id); other.find(clue_role::handler))
      return other;
  }
  return found;
}

// In order of appearance. The kernel reuses ids, so each main thread begins a new process.
std::vector<process_threads> group_by_process(const trace& source) {
  std::vector<process_threads> processes;
  std::map<pid_t, std::size_t> newest;
  for (thread_info& thread : source.threads()) {
    if (thread.tid == thread.pid || !newest.contains(thread.pid)) {
      newest[thread.pid] = processes.size();
      processes.emplace_back();
    }
    processes[newest[thread.pid]].threads.push_back(std::move(thread));
  }
  for (process_threads& process : processes) find_principal(source, process);
  return processes;
}

bool fits_pattern(const std::string& pattern, const std::string& name) {
  return pattern == name || name.starts_with(pattern + ".") ||
         fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

}  // namespace

std::vector<diagnosis> diagnose_run(resolver& code, pid_t first_process) {
  const std::vector<process_threads> processes = group_by_process(code.source());
  const auto has_only_exited = [](const process_threads& process) {
    return process.has_failed && !process.has_signal;
  };
  std::size_t exits_left = std::ranges::count_if(processes, has_only_exited);
  std::vector<diagnosis> chosen;
  for (const process_threads& process : processes) {
    const bool is_first = process.threads.front().pid == first_process;
    const bool is_recent = !has_only_exited(process) || --exits_left < most_failed_children;
    if (process.principal && (is_first || (process.has_failed && is_recent))) {
      diagnosis found = diagnose_end(code, process);
      const bool says_it_all = is_own_doing(found);
      if (is_first || found.is_crash() || found.signal() != 0) chosen.push_back(std::move(found));
      if (says_it_all) continue;
    }
    for (const thread_info& thread : process.threads) {
      const bool stands_for_run = is_first && !process.principal && thread.tid == first_process;
      if (&thread != process.principal && (stands_for_run || was_cut_short(code.source(), thread)))
        chosen.push_back(diagnosis::of(code, thread.id));
    }
  }
  // Beside a child's crash, how the first process came to exit with 0 is of no interest.
  if (std::ranges::any_of(chosen, &diagnosis::is_crash))
    std::erase_if(chosen, [](const diagnosis& found) {
      return found.kind() == cause_kind::none && found.end() && !found.end()->detached;
    });
  std::ranges::stable_sort(chosen, {}, [&](const diagnosis& found) {
    return std::pair(!found.is_crash(), found.thread().pid != first_process);
  });
  return chosen;
}

bool names_function(std::string_view pattern, const function_info& function) {
  const std::string text(pattern);
  return fits_pattern(text, function.name) || fits_pattern(text, function.signature) ||
         fits_pattern(text, function.symbol);
}

// A whole run has billions of records, but few targets. So each target that is of no interest is
// remembered for as long as the code there stays the same, and its records cost one comparison.
std::optional<sequence_number> find_last_entry(resolver& code, thread_id thread,
                                               const history& records,
                                               const std::function<bool(const place&)>& is_wanted) {
  struct passed_target {
    std::uint64_t address = 0;
    sequence_number since = UINT64_MAX;
  };
  constexpr std::size_t batch_records = 4096, remembered_targets = 1 << 14;
  std::vector<passed_target> passed(remembered_targets);
  std::vector<record> buffer(batch_records);
  std::unordered_map<const place*, bool> wanted;
  const auto is_wanted_entry = [&](const place& target) {
    if (!target.is_function_entry() || target.is_stub()) return false;
    const auto [known, is_new] = wanted.try_emplace(&target);
    if (is_new) known->second = is_wanted(target);
    return known->second;
  };

  for (sequence_number now = records.range().total; now > records.range().oldest;) {
    const sequence_number first =
        std::max(records.range().oldest, (now - 1) / batch_records * batch_records);
    for (const record& entry :
         records.read(first, std::span(buffer).first(now - first)) | std::views::reverse) {
      --now;
      if (!entry.is_branch()) continue;
      passed_target& slot = passed[entry.to() % remembered_targets];
      if (slot.address == entry.to() && slot.since <= now) continue;
      sequence_range valid = all_time;
      const resolved_branch taken =
          code.internals().resolve(thread, now, {entry.from(), entry.to(), entry.kind()}, valid);
      if (!is_wanted_entry(*taken.to)) {
        slot = {entry.to(), valid.oldest};
        continue;
      }
      const bool is_call =
          taken.kind == branch_kind::call || taken.kind == branch_kind::indirect_call;
      if (is_call || taken.from->function != taken.to->function) return now;  // Or it is a loop.
    }
  }
  return std::nullopt;
}

std::optional<sequence_number> find_last_call(resolver& code, thread_id thread,
                                              std::string_view pattern) {
  return find_last_entry(code, thread, code.source().records(thread), [&](const place& entry) {
    return names_function(pattern, *entry.function);
  });
}

// Not in a runtime, or "write" would stand for std::ostream::write in any C++ program.
std::optional<sequence_number> find_last_call_in_any_scope(resolver& code, thread_id thread,
                                                           std::string_view name) {
  const name_pattern pattern(name);
  return find_last_entry(code, thread, code.source().records(thread), [&](const place& entry) {
    return entry.function->whole == entry.function && !entry.is_runtime() &&
           pattern.compare(entry.function->symbol) != name_pattern::fit::none;
  });
}

std::shared_ptr<const output_piece> find_output(const trace& source, std::string_view text,
                                                std::optional<thread_id> only_thread) {
  // One line may take several writes, so each thread's writes to each stream are read as one text.
  struct stream {
    std::string text;
    std::map<std::size_t, std::shared_ptr<const output_piece>> pieces;  // By where they begin.
  };
  std::map<std::pair<thread_id, int>, stream> streams;
  for (const std::shared_ptr<const output_piece>& piece : last_output(source)) {
    if (only_thread && piece->thread != *only_thread) continue;
    stream& written = streams[{piece->thread, piece->descriptor}];
    written.pieces[written.text.size()] = piece;
    written.text += piece->text;
  }
  std::shared_ptr<const output_piece> last;
  for (const stream& written : streams | std::views::values) {
    const std::size_t start = written.text.rfind(text);
    if (start == std::string::npos) continue;
    const auto& piece = std::prev(written.pieces.upper_bound(start))->second;
    if (!last || piece->order > last->order) last = piece;
  }
  return last;
}

}  // namespace bts
