// SPDX-License-Identifier: MIT
#include <algorithm>
#include <map>
#include <set>

#include <bts/trace_file.hpp>

#include "file/block_codec.hpp"
#include "file/chunk_writer.hpp"
#include "file/entry_writer.hpp"
#include "file/file_times.hpp"
#include "file/packed_files.hpp"
#include "support/errors.hpp"

namespace bts {
namespace {

constexpr std::size_t entry_chunk_bytes = 256 << 10;
// For the unwritten records of all threads together.
constexpr std::size_t block_memory_limit = 64 << 20;
constexpr std::size_t batch_records = 1024;
constexpr std::uint64_t max_skipped_records = std::uint64_t{1} << 32;

}  // namespace

class trace_writer::implementation {
 public:
  explicit implementation(file::chunk_writer chunks) : chunks_(std::move(chunks)) {}

  // Runs `step` unless an earlier one has failed.
  template <typename Step>
  result<void> attempt(Step step) {
    attempt_quietly(step);
    return status_;
  }
  template <typename Step>
  void attempt_quietly(Step step) {
    if (!status_) return;
    status_ = closed_ ? make_error(error_code::invalid_argument, "the trace is finished already")
                      : step();
  }

  result<void> set_thread(const thread_info& info) {
    stream& thread = streams_[info.id];
    thread.entry.info = info;
    if (info.ended) BTS_TRY(release_block(thread));
    entries_.add(thread.entry);
    if (info.ended) streams_.erase(info.id);
    return write_entries_if_many();
  }

  result<void> add_records(thread_id id, sequence_number first, std::span<const record> records) {
    return append(*BTS_TRY(stream_for(id, first, records.size())), records);
  }

  result<void> add_keys(thread_id id, sequence_number first, const keyed_records& records) {
    return append(*BTS_TRY(stream_for(id, first, records.keys.size())), records.keys, records);
  }

  template <typename Add>
  void add_entry(Add add) {
    attempt_quietly([&] {
      add(entries_);
      return write_entries_if_many();
    });
  }

  result<void> save(const trace& source, const thread_info& info) {
    if (!saved_.insert(info.id).second)
      return make_error(error_code::invalid_argument,
                        "thread " + std::to_string(info.tid) + " has been saved already");
    thread_info begun = info;
    begun.ended = false;
    const history records = source.records(info.id);
    BTS_TRY(add_records(info.id, records.range().oldest, {}));
    BTS_TRY(set_thread(begun));
    for (const event& happened : source.events(info.id)) {
      entries_.add(info.id, happened);
      BTS_TRY(write_entries_if_many());
    }
    std::vector<record> batch(batch_records);
    for (auto next = records.range().oldest; next < records.range().total; next += batch.size())
      BTS_TRY(add_records(info.id, next, records.read(next, batch)));
    BTS_TRY(release_block(streams_[info.id]));
    BTS_TRY(save_evidence(source, info.id, records.range().oldest));
    BTS_TRY(save_times(info, times_until(times_of(source, info.id), records.range().total)));
    return set_thread(info);
  }

  result<void> save_times(const thread_info& thread, const thread_times& times) {
    const auto blocks = times.blocks();
    bool is_first = true;
    for (std::size_t index = 0; blocks && index < blocks->size(); ++index) {
      if (const auto block = blocks->load(index))
        BTS_TRY(file::write_times(chunks_, thread, *block, std::exchange(is_first, false)));
    }
    return {};
  }

  result<void> add_times(thread_id id, const time_block& block) {
    const auto found = streams_.find(id);
    return file::write_times(chunks_,
                             found != streams_.end() ? found->second.entry.info : thread_info{id},
                             block, false);
  }

  // The file has the thread's records from `oldest` on, and needs no second copy of those.
  result<void> save_evidence(const trace& source, thread_id thread, sequence_number oldest) {
    thread_evidence evidence = evidence_of(source, thread);
    if (!evidence.process && !evidence.stack && evidence.faults.empty() &&
        evidence.failed_calls.empty() && evidence.output.empty())
      return {};
    for (kept_fault& kept : evidence.faults)
      if (kept.records.range().oldest >= oldest) kept.records = {};
    if (evidence.announcement.records.range().oldest >= oldest) evidence.announcement.records = {};
    entries_.add_evidence(thread, evidence);
    return write_entries_if_many();
  }

  result<void> add_file(std::string_view key, file::byte_view contents) {
    return file::write_packed_file(chunks_, key, contents);
  }

  // The entries that are copied refer to each other by numbers that this writer would give again.
  result<void> copy(file::chunk_reader& source) {
    if (output().size() > 0 || !entries_.pending().empty() || !streams_.empty())
      return make_error(error_code::invalid_argument, "only a new trace can be made a copy");
    chunks_.compress_thoroughly();
    for (const file::chunk_location& chunk : source.locate_chunks()) {
      if (source.load(chunk))
        BTS_TRY(chunks_.copy(chunk.header, source.stored_payload()));
      else
        source.damage().add("the part at byte " + std::to_string(chunk.offset) + " is damaged");
    }
    return {};
  }

  result<void> publish() {
    BTS_TRY(write_entries());
    return output().publish();
  }

  result<void> checkpoint() {
    for (auto& [id, thread] : streams_) {
      BTS_TRY(release_block(thread));
      entries_.add(thread.entry);
    }
    BTS_TRY(write_entries());
    return chunks_.seal();
  }

  result<std::unique_ptr<implementation>> duplicate(const std::optional<std::string>& path) {
    BTS_TRY(attempt([this] { return release_blocks_over(0); }));
    auto copy = std::make_unique<implementation>(BTS_TRY(chunks_.duplicate(path)));
    copy->entries_ = entries_;
    copy->saved_ = saved_;
    copy->records_written_ = records_written_;
    for (const auto& [id, thread] : streams_) copy->streams_[id] = {thread.entry, thread.next};
    return copy;
  }

  result<void> close() {
    closed_ = true;
    return output().close();
  }

  file::output_file& output() { return chunks_.file(); }
  [[nodiscard]] const result<void>& status() const { return status_; }
  [[nodiscard]] std::uint64_t records_written() const { return records_written_; }

 private:
  struct stream {
    file::thread_entry entry;
    std::optional<sequence_number> next;  // Nothing until its first records.
    std::unique_ptr<file::block_builder> builder;
    std::size_t memory = 0;  // Its share of block_memory_.
  };

  // Ready for `count` records from `first` on.
  result<stream*> stream_for(thread_id id, sequence_number first, std::size_t count) {
    stream& thread = streams_[id];
    thread.entry.info.id = id;
    if (!thread.next) thread.entry.written = {first, first};
    const sequence_number expected = thread.next.value_or(first);
    if (first - expected > max_skipped_records || first > file::max_sequence - count)
      return make_error(error_code::invalid_argument,
                        "record " + std::to_string(first) + " of thread " +
                            std::to_string(thread.entry.info.tid) + " is out of order");
    thread.next = first + count;
    if (first != expected) BTS_TRY(append_gaps(thread, first - expected));
    return &thread;
  }

  // Takes what block_builder::append() does.
  template <typename Record, typename... Dictionary>
  result<void> append(stream& thread, std::span<const Record> records,
                      const Dictionary&... dictionary) {
    if (records.empty()) return {};
    if (!thread.builder) thread.builder = std::make_unique<file::block_builder>();
    records_written_ += records.size();
    while (!(records = records.subspan(thread.builder->append(records, dictionary...))).empty())
      BTS_TRY(write_block(thread));
    const std::size_t memory = thread.builder->memory();
    block_memory_ += memory - std::exchange(thread.memory, memory);
    if (block_memory_ <= block_memory_limit) return {};
    // Those that stay hold at most half the limit between them.
    return release_blocks_over(block_memory_limit / 2 / streams_.size());
  }

  result<void> append_gaps(stream& thread, std::uint64_t count) {
    const std::vector<record> gaps(batch_records, gap{gap_reason::overwritten});
    for (std::uint64_t done = 0; done < count; done += gaps.size())
      BTS_TRY(append(thread, std::span(gaps).first(std::min(gaps.size(), count - done))));
    return {};
  }

  result<void> write_block(stream& thread) {
    const file::record_block& block = thread.builder->block();
    // Entries go first, so that a truncated file explains all the records that it has.
    BTS_TRY(write_entries());
    const file::chunk_header header{.type = file::chunk_type::records,
                                    .first = thread.entry.written.total,
                                    .count = static_cast<std::uint32_t>(block.ids.size()),
                                    .thread = thread.entry.info.id,
                                    .pid = thread.entry.info.pid,
                                    .tid = thread.entry.info.tid};
    BTS_TRY(chunks_.write(header, codec_.encode(block)));
    thread.entry.written.total += header.count;
    thread.builder->clear();
    return {};
  }

  result<void> release_block(stream& thread) {
    if (!thread.builder) return {};
    BTS_TRY(write_block(thread));
    thread.builder.reset();
    block_memory_ -= std::exchange(thread.memory, 0);
    return {};
  }

  result<void> release_blocks_over(std::size_t memory) {
    for (auto& [id, thread] : streams_)
      if (thread.memory > memory) BTS_TRY(release_block(thread));
    return {};
  }

  result<void> write_entries() {
    const file::byte_view pending = entries_.pending();
    if (!pending.empty())
      BTS_TRY(chunks_.write({.type = file::chunk_type::entries}, {&pending, 1}));
    entries_.clear_pending();
    return {};
  }

  result<void> write_entries_if_many() {
    return entries_.pending().size() < entry_chunk_bytes ? result<void>() : write_entries();
  }

  file::chunk_writer chunks_;
  file::entry_writer entries_;
  file::block_codec codec_;
  std::map<thread_id, stream> streams_;  // Of the threads that have not ended.
  std::size_t block_memory_ = 0;
  std::uint64_t records_written_ = 0;
  std::set<thread_id> saved_;
  bool closed_ = false;
  result<void> status_;
};

result<trace_writer> trace_writer::create(const std::string& path) {
  file::chunk_writer chunks(BTS_TRY(file::output_file::create(path)));
  return trace_writer(std::make_unique<implementation>(std::move(chunks)));
}

trace_writer::trace_writer(std::unique_ptr<implementation> state) : state_(std::move(state)) {
  direct_sink::set_finder([](trace_sink& sink) -> direct_sink {
    auto* writer = dynamic_cast<trace_writer*>(&sink);
    if (writer == nullptr) return {};
    const auto on_times = [writer](thread_id thread, const time_block& block) {
      writer->state_->attempt_quietly([&] { return writer->state_->add_times(thread, block); });
    };
    const auto on_keys = [writer](thread_id thread, sequence_number first,
                                  const keyed_records& records) {
      writer->state_->attempt_quietly(
          [&] { return writer->state_->add_keys(thread, first, records); });
    };
    return {on_times, on_keys};
  });
}

trace_writer::trace_writer(trace_writer&&) noexcept = default;
trace_writer& trace_writer::operator=(trace_writer&&) noexcept = default;
trace_writer::~trace_writer() = default;

void trace_writer::on_thread(const thread_info& thread) {
  state_->attempt_quietly([&] { return state_->set_thread(thread); });
}

void trace_writer::on_records(thread_id thread, sequence_number first,
                              std::span<const record> oldest_first) {
  state_->attempt_quietly([&] { return state_->add_records(thread, first, oldest_first); });
}

void trace_writer::on_event(thread_id thread, const event& happened) {
  state_->add_entry([&](file::entry_writer& entries) { entries.add(thread, happened); });
}

void trace_writer::save(const trace& source) {
  for (const thread_info& thread : source.threads()) save(source, thread);
}

void trace_writer::save(const trace& source, const thread_info& thread) {
  state_->attempt_quietly([&] { return state_->save(source, thread); });
}

void trace_writer::save_evidence(const trace& source, thread_id thread) {
  state_->attempt_quietly([&] { return state_->save_evidence(source, thread, 0); });
  if (!evidence_of(source, thread).streams_times)
    state_->attempt_quietly([&] { return state_->save_times({thread}, times_of(source, thread)); });
}

void trace_writer::describe(const run_info& run) {
  state_->add_entry([&](file::entry_writer& entries) { entries.add(run); });
}

void trace_writer::add_jit_map(pid_t pid, std::string_view contents) {
  state_->add_entry([&](file::entry_writer& entries) { entries.add_jit_map(pid, contents); });
}

void trace_writer::add_file(std::string_view key, std::span<const std::uint8_t> contents) {
  state_->attempt_quietly([&] { return state_->add_file(key, contents); });
}

void trace_writer::copy(const trace_file& source) {
  state_->attempt_quietly([&] { return state_->copy(source.chunks()); });
}

result<void> trace_writer::publish() {
  return state_->attempt([this] { return state_->publish(); });
}

result<void> trace_writer::checkpoint() {
  return state_->attempt([this] { return state_->checkpoint(); });
}

result<void> trace_writer::finish() {
  BTS_TRY(checkpoint());
  BTS_TRY(publish());
  return state_->attempt([this] { return state_->close(); });
}

result<trace_writer> trace_writer::duplicate() {
  return trace_writer(BTS_TRY(state_->duplicate(std::nullopt)));
}

result<trace_writer> trace_writer::duplicate(const std::string& path) {
  return trace_writer(BTS_TRY(state_->duplicate(path)));
}

result<void> trace_writer::status() const {
  return state_->status();
}

std::uint64_t trace_writer::records_written() const {
  return state_->records_written();
}

std::uint64_t trace_writer::bytes_written() const {
  return state_->output().size();
}

}  // namespace bts
