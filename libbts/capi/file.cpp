// SPDX-License-Identifier: MIT
// Trace files for C.
#include "capi/boundary.hpp"

namespace {

std::vector<const char*> point_at(const std::vector<std::string>& strings) {
  std::vector<const char*> list(strings.size() + 1);
  std::ranges::transform(strings, list.begin(), &std::string::c_str);
  return list;
}

}  // namespace

struct bts_file {
  bts::trace_file value;
  bts_trace trace{&value};
  std::vector<const char*> command = point_at(value.run().command);
  std::vector<const char*> failures = point_at(value.run().failures);
};

using namespace bts::capi;

bts_error* bts_file_open(const char* path, bts_file** file) {
  *file = nullptr;
  return guarded([&]() -> status {
    auto opened = BTS_TRY(bts::trace_file::open(path));
    *file = new bts_file{std::move(opened)};
    return {};
  });
}

void bts_file_free(bts_file* file) {
  delete file;
}

const bts_trace* bts_file_trace(const bts_file* file) {
  return &file->trace;
}

bts_error* bts_file_run(const bts_file* file, bts_run* run) {
  return guarded([&] {
    const bts::run_info& info = file->value.run();
    return copy_out(bts_run{.command = file->command.data(),
                            .failures = file->failures.data(),
                            .source = static_cast<uint32_t>(info.source),
                            .pid = info.pid,
                            .end = static_cast<uint32_t>(info.end),
                            .wait_status = info.wait_status},
                    run);
  });
}

bts_error* bts_file_damage(const bts_file* file, bts_text_visitor* visit, void* context) {
  return guarded([&]() -> status {
    for (const std::string& sentence : file->value.damage())
      if (!visit(sentence.c_str(), context)) break;
    return {};
  });
}

bts_error* bts_writer_create(const char* path, bts_writer** writer) {
  *writer = nullptr;
  return guarded([&]() -> status {
    auto created = BTS_TRY(bts::trace_writer::create(path));
    *writer = new bts_writer{std::move(created)};
    return {};
  });
}

void bts_writer_free(bts_writer* writer) {
  delete writer;
}

bts_error* bts_writer_save(bts_writer* writer, const bts_trace* trace) {
  return guarded([&] {
    writer->value.save(*trace->value);
    return writer->value.status();
  });
}

bts_error* bts_writer_describe(bts_writer* writer, const bts_run* run) {
  return guarded([&]() -> status {
    const bts_run given = BTS_TRY(copy_in(run));
    const auto source = BTS_TRY(to_source(given.source));
    const auto end = BTS_TRY(to_enum(given.end, bts::run_end::snapshot, "a way for a run to end"));
    writer->value.describe({.command = to_strings(given.command),
                            .source = source,
                            .pid = given.pid,
                            .end = end,
                            .wait_status = given.wait_status,
                            .failures = to_strings(given.failures)});
    return writer->value.status();
  });
}

bts_error* bts_writer_finish(bts_writer* writer) {
  return guarded([&] { return writer->value.finish(); });
}
