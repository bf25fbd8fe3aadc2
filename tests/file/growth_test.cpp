// SPDX-License-Identifier: MIT
// Files of earlier and later versions: entries that lack fields, have more, or hold unknown values.
#include <gmock/gmock.h>

#include "file/chunk_writer.hpp"
#include "file/entry_reader.hpp"
#include "file/entry_writer.hpp"
#include "file/made_trace.hpp"
#include "file/scratch_folder.hpp"

namespace bts::test {
namespace {

using file::entry_type;

constexpr entry_type signal_entry{34};
constexpr thread_id seventh{7};

// Numbers, strings and, as `bytes`, nested structures.
bytes wire(const auto&... fields) {
  bytes out;
  file::wire_writer{out}(fields...);
  return out;
}

// A file with thread 7, and with whatever entries a test adds.
class other_version : public testing::Test {
 protected:
  void add(entry_type type, const bytes& body) { file::wire_writer{entries_}(type, body); }

  trace_file open(std::size_t faults_expected = 0) {
    file::chunk_writer chunks(must(file::output_file::create(folder_ / "trace")));
    const file::byte_view payload = entries_;
    must(chunks.write({.type = file::chunk_type::entries}, {&payload, 1}));
    must(chunks.seal());
    must(chunks.file().publish());
    must(chunks.file().close());
    trace_file opened = must(trace_file::open(folder_ / "trace"));
    EXPECT_THAT(opened.damage(), testing::SizeIs(faults_expected));
    return opened;
  }

 private:
  scratch_folder folder_;
  bytes entries_ = wire(entry_type::thread, wire(seventh));
};

TEST_F(other_version, may_lack_fields) {
  add(entry_type::run, wire(1, std::string("make")));
  add(entry_type::thread, wire(seventh, 700, 701));
  add(signal_entry, wire(seventh, 0, SIGSEGV));
  add(entry_type::evidence, wire(seventh, 0, wire(stack_occasion::detach), 0, 1, wire(0, 257)));
  const trace_file file = open();

  EXPECT_TRUE(file.run() == run_info{.command = {"make"}});
  EXPECT_EQ(file.threads().at(0).tid, 701);
  EXPECT_EQ(file.threads().at(0).name, "");
  const auto& signal = std::get<signal_delivered>(file.events(seventh).front().what);
  EXPECT_EQ(signal.number, SIGSEGV);
  EXPECT_EQ(signal.crash, nullptr);
  // These two defaults are not zero.
  EXPECT_TRUE(last_stack(file, seventh)->has_all_registers);
  EXPECT_EQ(last_failed_calls(file, seventh).at(0)->times, 1U);
  EXPECT_EQ(last_failed_calls(file, seventh).at(0)->number, 257);
}

TEST_F(other_version, may_have_more_fields_also_in_nested_structures) {
  const std::string more = "from the future";
  add(entry_type::run, wire(0, source_kind::step, 700, run_end::exited, 256, 0, more, 5));
  add(signal_entry, wire(seventh, 0, SIGINT, 0, 0, 0x1000, 0x2000, false, more));
  const bytes call = wire(0, 257, false, ENOENT, 3, more);
  const bytes piece = wire(seventh, 0, 0, 2, 4, std::string("oops"), more);
  add(entry_type::evidence,
      wire(seventh, 0, bytes(), 0, 2, call, call, 1, piece, bytes(), bytes(), more));
  const trace_file file = open();

  EXPECT_EQ(file.run().wait_status, 256);
  EXPECT_EQ(std::get<signal_delivered>(file.events(seventh).front().what).handler, 0x2000U);
  EXPECT_EQ(last_failed_calls(file, seventh).at(1)->error_number, ENOENT);
  EXPECT_EQ(last_output(file).at(0)->text, "oops");
}

TEST_F(other_version, may_hold_unknown_values) {
  add(entry_type::run, wire(0, 99, 700, 70000, 256));
  add(entry_type::thread, wire(seventh, 700, 701, std::string("worker"), 99, true));
  add(entry_type::evidence, wire(seventh, 0, wire(99, 0, false)));
  const trace_file file = open();

  EXPECT_TRUE(file.run() == (run_info{.pid = 700, .end = run_end::unknown, .wait_status = 256}));
  EXPECT_EQ(file.threads().at(0).source, source_kind::automatic);
  EXPECT_TRUE(file.threads().at(0).is_32_bit);
  EXPECT_EQ(last_stack(file, seventh)->occasion, stack_occasion::unknown);
  EXPECT_FALSE(last_stack(file, seventh)->has_all_registers);
}

TEST_F(other_version, is_damaged_if_an_entry_ends_inside_a_field_or_lacks_its_subject) {
  add(entry_type::thread, {8, 1, 1, 20, 'a'});
  add(signal_entry, wire(seventh));
  add(entry_type::evidence, wire(seventh, 0, bytes(), 1, wire(wire(seventh))));  // With no stack.
  const trace_file file = open(1);
  EXPECT_THAT(file.damage().at(0), testing::StartsWith("3 events or descriptions"));
  EXPECT_EQ(file.threads().size(), 1U);
  EXPECT_TRUE(handled_faults(file, seventh).empty());
}

TEST_F(other_version, is_damaged_if_parents_go_on_without_end) {
  for (std::uint64_t number = 1; number <= max_ancestors + 2; ++number)
    add(entry_type::process, wire(number, 700, 700, number - 1));
  open(1);
}

}  // namespace
}  // namespace bts::test
