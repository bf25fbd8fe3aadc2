// SPDX-License-Identifier: MIT
// usage: drop_record TRACE SEQUENCE COPY
// Copies the first thread of a trace without one of its records, and leaves no mark of the loss.
#include <cstdio>
#include <cstdlib>

#include <bts/trace_file.hpp>

namespace {

bts::result<void> copy_without(const char* path, bts::sequence_number dropped, const char* copy) {
  const bts::trace_file file = BTS_TRY(bts::trace_file::open(path));
  bts::trace_writer writer = BTS_TRY(bts::trace_writer::create(copy));
  const bts::thread_info thread = file.threads().at(0);
  writer.describe(file.run());
  writer.on_thread(thread);

  const auto close_up = [&](bts::sequence_number& sequence) { sequence -= sequence > dropped; };
  for (bts::event happened : file.events(thread.id)) {
    close_up(happened.sequence);
    std::visit(
        [&](auto& what) {
          if constexpr (requires { what.uncertain_since; }) close_up(what.uncertain_since);
        },
        happened.what);
    writer.on_event(thread.id, happened);
  }
  const bts::history history = file.records(thread.id);
  std::vector<bts::record> records(history.size());
  (void)history.read(history.range().oldest, records);
  records.erase(records.begin() + static_cast<std::ptrdiff_t>(dropped - history.range().oldest));
  writer.on_records(thread.id, history.range().oldest, records);
  return writer.finish();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  const auto copied = copy_without(argv[1], std::strtoull(argv[2], nullptr, 10), argv[3]);
  if (!copied) std::fprintf(stderr, "%s\n", copied.error().text().c_str());
  return copied ? 0 : 1;
}
