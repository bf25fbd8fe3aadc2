// SPDX-License-Identifier: MIT
#include "record/trace_keeper.hpp"

#include <sys/wait.h>

#include <bts/trigger_set.hpp>

namespace bts::tool {
namespace {

// A thread that has ended may still explain a crash: it may have unloaded the code, for one.
constexpr std::size_t recent_threads_kept = 8;
constexpr std::size_t failures_kept = 100;

}  // namespace

void trace_keeper::connect(session_options& options) {
  if (streams_) options.sink = &writer_;
  options.on_notice = [this](const notice& said) { on_notice(said); };
  options.on_code_change = [this](const code_change& change) {
    if (!change.mapping) return;
    binaries_.note(change.pid, *change.mapping);
    if (!change.mapping->has_file) jit_maps_.note(change.pid);
  };
}

void trace_keeper::on_notice(const notice& said) {
  if (said.severity == notice::level::information) return console_->inform(said.text);
  console_->warning(said.text);
  if (said.severity == notice::level::failure && run_.failures.size() < failures_kept)
    run_.failures.push_back(said.text);
}

void trace_keeper::cut_short(const error& cause) {
  run_.failures.push_back("the recording ended early: " + cause.message);
}

void trace_keeper::begin(const session& traced, std::vector<std::string> command) {
  run_.command = std::move(command);
  run_.source = traced.source();
  run_.pid = traced.pid();
  jit_maps_.note(traced.pid());
  writer_.describe(run_);
  if (streams_) (void)writer_.publish();  // The writer remembers a failure.
}

void trace_keeper::thread_exited(session& traced, const stop& exit) {
  traced.take_notifications();  // They would pile up.
  has_seen_failure_ |= exit.wait_status != 0;
  if (exit.tid == exit.pid) {
    std::string names = read_jit_map_of(exit.pid);
    if (!names.empty()) writer_.add_jit_map(exit.pid, names);
    if (exit.pid == run_.pid) first_jit_map_ = std::move(names);
    jit_maps_.forget(exit.pid);
  }
  const auto thread = traced.find_thread(exit.tid);
  if (!thread || thread->id != exit.thread) return;  // It is saved at the end.
  save_thread(traced, *thread, writer_);
  if (exit.pid != run_.pid) return traced.forget(exit.thread);

  saved_.insert(exit.thread);
  if (WIFSIGNALED(exit.wait_status)) return;
  recent_.push_back(exit.thread);
  if (recent_.size() <= recent_threads_kept) return;
  traced.forget(recent_.front());
  saved_.erase(recent_.front());
  recent_.pop_front();
}

std::string trace_keeper::read_jit_map_of(pid_t pid) {
  auto names = jit_maps_.read(pid);
  if (names) return *std::move(names);
  if (names.error().code != error_code::not_found) console_->warning(names.error().text());
  return {};
}

std::string_view trace_keeper::jit_map(pid_t pid) const {
  return pid == run_.pid ? first_jit_map_ : std::string_view();
}

void trace_keeper::save_binaries() {
  for (const std::string& loss : binaries_.save()) console_->warning(loss);
}

void trace_keeper::save_thread(const session& traced, const thread_info& thread,
                               trace_writer& out) const {
  if (streams_)
    out.save_evidence(traced, thread.id);
  else
    out.save(traced, thread);
}

void trace_keeper::save_the_rest(const session& traced, trace_writer& out, const run_info& run) {
  std::set<pid_t> processes;
  for (const thread_info& thread : traced.threads()) {
    if (saved_.contains(thread.id)) continue;
    save_thread(traced, thread, out);
    processes.insert(thread.pid);
  }
  for (const pid_t pid : processes)
    if (const std::string names = read_jit_map_of(pid); !names.empty()) out.add_jit_map(pid, names);
  out.describe(run);
}

result<void> trace_keeper::snapshot(session& traced) {
  traced.checkpoint();
  save_binaries();
  if (!streams_) return finish_snapshot(traced, BTS_TRY(writer_.duplicate()), path_);
  save_the_rest(traced, writer_, run_so_far());
  BTS_TRY(writer_.checkpoint());
  writer_.describe(run_);
  announce("wrote a snapshot of ", writer_, path_);
  return {};
}

result<void> trace_keeper::numbered_snapshot(session& traced, std::uint64_t number) {
  traced.checkpoint();
  save_binaries();
  const std::string path = snapshot_path(path_, number);
  return finish_snapshot(traced, BTS_TRY(writer_.duplicate(path)), path);
}

result<void> trace_keeper::finish_snapshot(const session& traced, trace_writer copy,
                                           const std::string& path) {
  save_the_rest(traced, copy, run_so_far());
  BTS_TRY(copy.finish());
  announce("wrote a snapshot of ", copy, path);
  return {};
}

run_info trace_keeper::run_so_far() const {
  run_info so_far = run_;
  so_far.end = run_end::snapshot;
  return so_far;
}

result<void> trace_keeper::finish(session& traced, std::optional<int> wait_status) {
  run_.source = traced.source();  // An exec may have changed it.
  run_.end = wait_status ? run_end::exited : run_end::detached;
  run_.wait_status = wait_status.value_or(0);
  traced.checkpoint();
  save_binaries();
  save_the_rest(traced, writer_, run_);
  BTS_TRY(writer_.finish());
  announce("wrote ", writer_, path_);
  return {};
}

void trace_keeper::announce(const std::string& verb, const trace_writer& out,
                            const std::string& path) {
  console_->inform(verb + describe_amount(out.records_written(), out.bytes_written()) + " to " +
                   path);
}

}  // namespace bts::tool
