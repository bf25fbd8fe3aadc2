// SPDX-License-Identifier: MIT
#include <algorithm>
#include <map>

#include <bts/trace_file.hpp>

#include "file/entry_reader.hpp"
#include "file/file_records.hpp"
#include "file/file_times.hpp"
#include "file/packed_files.hpp"

namespace bts {
namespace {

using file::chunk_location;

// A small file must not be able to fill the memory: its entries may expand only this much.
std::uint64_t entry_memory_limit(std::uint64_t file_size) {
  return (std::uint64_t{512} << 20) + 256 * file_size;
}

// Nor to keep a reader busy with gaps. This is what lost chunks of a plausible size could hold.
std::uint64_t missing_record_limit(std::uint64_t file_size) {
  return (16 + file_size / 4096) * file::max_chunk_records;
}

}  // namespace

class trace_file::implementation {
 public:
  explicit implementation(file::chunk_reader chunks)
      : cache(std::make_shared<file::block_cache>(std::move(chunks))) {
    const std::vector<chunk_location> located = reader().locate_chunks();
    read_entries(located);
    packed = {located, entry_memory_limit(reader().size()), reader().damage()};
    auto chunks_by_thread = group_records(located);
    missing_allowed_ = missing_record_limit(reader().size());
    for (auto& [id, thread] : entries.threads) {
      stores[id] = make_store(thread, chunks_by_thread[id]);
      settle_events(entries.events[id], thread.info.tid, stores[id]->held().total);
      settle_evidence(id);
    }
    attach_times(located);
    if (std::erase_if(entries.events, [this](auto& list) { return !stores.contains(list.first); }))
      note("the events of a thread whose description is lost were left out");
  }

  std::shared_ptr<file::block_cache> cache;
  file::trace_entries entries;
  file::packed_files packed;
  std::map<thread_id, std::shared_ptr<record_store>> stores;

 private:
  file::chunk_reader& reader() { return cache->chunks(); }
  void note(std::string sentence) { reader().damage().add(std::move(sentence)); }

  void read_entries(std::span<const chunk_location> chunks) {
    file::entry_reader parser(entries, entry_memory_limit(reader().size()));
    std::uint64_t left_out = 0;
    for (const chunk_location& chunk : chunks) {
      if (chunk.header.type != file::chunk_type::entries) continue;
      const bool fits = parser.reserve(2 * std::uint64_t{chunk.header.plain_size});
      if (const auto payload = fits ? reader().load(chunk) : std::nullopt)
        left_out += parser.read(*payload);
      else
        note("the events and code maps at byte " + std::to_string(chunk.offset) +
             (fits ? " are damaged" : " are too large for a file of this size"));
    }
    if (left_out > 0)
      note(std::to_string(left_out) +
           " events or descriptions could not be used and were left out");
  }

  std::map<thread_id, std::vector<chunk_location>> group_records(
      std::span<const chunk_location> chunks) {
    std::map<thread_id, std::vector<chunk_location>> grouped;
    for (const chunk_location& chunk : chunks) {
      const file::chunk_header& header = chunk.header;
      if (header.type != file::chunk_type::records) continue;
      auto& own = grouped[header.thread];
      if (!own.empty() && header.first < records_of(own.back()).total) {
        note(file::describe_records(records_of(chunk), header.tid) +
             " are out of order and were left out");
        continue;
      }
      own.push_back(chunk);
      const thread_info stand_in{header.thread, header.pid, header.tid, {}, entries.run.source};
      if (entries.threads.try_emplace(header.thread, file::thread_entry{stand_in}).second)
        note("the description of thread " + std::to_string(header.tid) + " is missing");
    }
    return grouped;
  }

  // Whether to show the missing records as gaps.
  bool note_missing(sequence_range missing, pid_t tid) {
    if (missing.oldest >= missing.total) return false;
    note(file::describe_records(missing, tid) + " are missing");
    if (missing.size() > missing_allowed_) return false;
    missing_allowed_ -= missing.size();
    return true;
  }

  // Goes from the newest chunk back, and ends at a hole that is too large to be true.
  std::shared_ptr<record_store> make_store(const file::thread_entry& thread,
                                           std::span<const chunk_location> chunks) {
    const pid_t tid = thread.info.tid;
    const sequence_range claimed = thread.written;
    const sequence_number end = chunks.empty() ? claimed.oldest : records_of(chunks.back()).total;
    sequence_range range{end, note_missing({end, claimed.total}, tid) ? claimed.total : end};
    auto kept = chunks.end();
    for (; kept != chunks.begin(); --kept) {
      const sequence_range older = records_of(kept[-1]);
      if (older.total < range.oldest && !note_missing({older.total, range.oldest}, tid)) {
        note("the records of thread " + std::to_string(tid) + " before those were left out");
        break;
      }
      range.oldest = older.oldest;
    }
    if (kept == chunks.begin() && claimed.size() > 0 &&
        note_missing({claimed.oldest, range.oldest}, tid))
      range.oldest = claimed.oldest;
    return std::make_shared<file::file_records>(cache, std::vector(kept, chunks.end()), range);
  }

  // An event beyond the last record would seem to follow from records that did not lead to it.
  void settle_events(std::vector<event>& events, pid_t tid, sequence_number total) {
    if (!std::ranges::is_sorted(events, {}, &event::sequence))
      std::ranges::stable_sort(events, {}, &event::sequence);
    const auto beyond = std::ranges::upper_bound(events, total, {}, &event::sequence);
    if (beyond == events.end()) return;
    note("the records of thread " + std::to_string(tid) + " from " + std::to_string(total) +
         " on are missing, and the events among them were left out");
    events.erase(beyond, events.end());
  }

  // Evidence from beyond the last record goes, as events do. So does the stack of a snapshot if the
  // recording went on, and was then cut off.
  void settle_evidence(thread_id thread) {
    const auto found = entries.evidence.find(thread);
    if (found == entries.evidence.end()) return;
    const sequence_number total = stores[thread]->held().total;
    std::erase_if(found->second.faults,
                  [total](const kept_fault& kept) { return kept.fault->sequence > total; });
    std::shared_ptr<const saved_stack>& stack = found->second.stack;
    if (stack && (stack->sequence > total ||
                  (stack->sequence < total && stack->occasion == stack_occasion::snapshot &&
                   entries.run.end == run_end::unknown)))
      stack = nullptr;
  }

  // Marks and calls take about eight times the room in memory that their coding does.
  void attach_times(std::span<const chunk_location> located) {
    for (auto& [thread, own] :
         file::group_times(located, entry_memory_limit(reader().size()) / 8, reader().damage())) {
      const auto store = stores.find(thread);
      if (store == stores.end()) continue;
      entries.evidence[thread].times =
          [opened = cache, total = store->second->held().total,
           chunks = std::make_shared<const std::vector<chunk_location>>(std::move(own))] {
            return times_until(file::read_times(opened, chunks), total);
          };
    }
  }

  std::uint64_t missing_allowed_ = 0;
};

result<trace_file> trace_file::open(const std::string& path) {
  return trace_file(std::make_unique<implementation>(BTS_TRY(file::chunk_reader::open(path))));
}

trace_file::trace_file(std::unique_ptr<implementation> state) : state_(std::move(state)) {
  add_evidence_finder([](const trace& source, thread_id thread) -> const thread_evidence* {
    const auto* opened = dynamic_cast<const trace_file*>(&source);
    if (!opened) return nullptr;
    const auto found = opened->state_->entries.evidence.find(thread);
    return found == opened->state_->entries.evidence.end() ? nullptr : &found->second;
  });
}

trace_file::trace_file(trace_file&&) noexcept = default;
trace_file& trace_file::operator=(trace_file&&) noexcept = default;
trace_file::~trace_file() = default;

std::vector<thread_info> trace_file::threads() const {
  std::vector<thread_info> all;
  all.reserve(state_->entries.threads.size());
  for (const auto& [id, thread] : state_->entries.threads) all.push_back(thread.info);
  return all;
}

history trace_file::records(thread_id thread) const {
  const auto found = state_->stores.find(thread);
  return found == state_->stores.end() ? history() : history(found->second);
}

std::span<const event> trace_file::events(thread_id thread) const {
  const auto found = state_->entries.events.find(thread);
  return found == state_->entries.events.end() ? std::span<const event>() : found->second;
}

const run_info& trace_file::run() const {
  return state_->entries.run;
}

std::string_view trace_file::jit_map(pid_t pid) const {
  const auto found = state_->entries.jit_maps.find(pid);
  return found == state_->entries.jit_maps.end() ? std::string_view() : found->second;
}

const std::map<pid_t, std::string>& trace_file::jit_maps() const {
  return state_->entries.jit_maps;
}

std::optional<bytes> trace_file::packed_file(std::string_view key) const {
  return state_->packed.read(chunks(), key);
}

file::chunk_reader& trace_file::chunks() const {
  return state_->cache->chunks();
}

std::vector<std::string> trace_file::damage() const {
  return chunks().damage().sentences();
}

}  // namespace bts
