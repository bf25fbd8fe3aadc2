// SPDX-License-Identifier: MIT
// A truncated, damaged or hostile file gives what is whole in it, and says what is not.
#include <sys/stat.h>

#include <algorithm>
#include <functional>

#include <gmock/gmock.h>

#include "file/block_codec.hpp"
#include "file/chunk_reader.hpp"
#include "file/chunk_writer.hpp"
#include "file/entry_writer.hpp"
#include "file/made_trace.hpp"
#include "file/scratch_folder.hpp"

namespace bts::test {
namespace {

using file::chunk_location;
using testing::Contains;
using testing::HasSubstr;

constexpr std::size_t part_size = 100;
constexpr std::size_t part_count = 5;

// One thread with five chunks of records.
class damaged_file : public testing::Test {
 protected:
  void SetUp() override {
    trace_writer writer = must(trace_writer::create(path));
    writer.on_thread({{}, 700, 701, "worker"});
    for (std::size_t first = 0; first < records.size(); first += part_size) {
      writer.on_records({}, first, std::span(records).subspan(first, part_size));
      writer.on_event({}, {first + part_size, pc_moved{1, 2}});
      must(writer.checkpoint());
    }
    must(writer.finish());
    whole = contents_of(path);
    for (const chunk_location& chunk : must(file::chunk_reader::open(path)).locate_chunks())
      if (chunk.header.type == file::chunk_type::records) parts.push_back(chunk);
    ASSERT_EQ(parts.size(), part_count);
  }

  trace_file open_as(const std::string& contents) {
    put_contents(path, contents);
    return must(trace_file::open(path));
  }

  // "11011": which parts read as they were written. The others must be absent, or gaps.
  std::string parts_in(const trace_file& file) {
    std::string found;
    for (std::size_t first = 0; first < records.size(); first += part_size) {
      const auto read = oldest_first(file.records({}).slice({first, first + part_size}));
      const bool is_whole = std::ranges::equal(read, std::span(records).subspan(first, part_size));
      const auto gaps = std::ranges::count(read, record(gap{gap_reason::damaged_file}));
      found += is_whole ? '1' : std::cmp_equal(gaps, read.size()) ? '0' : '!';
    }
    return found;
  }

  std::string parts_where(const std::function<bool(const chunk_location&)>& is_whole) {
    std::string expected;
    for (const chunk_location& part : parts) expected += is_whole(part) ? '1' : '0';
    return expected;
  }

  scratch_folder folder;
  std::string path = folder / "trace";
  std::vector<record> records = wander(part_size * part_count, 12);
  std::string whole;
  std::vector<chunk_location> parts;
};

TEST_F(damaged_file, cut_at_any_byte_gives_the_chunks_before) {
  for (std::size_t size = sizeof(file::file_header); size < whole.size(); ++size) {
    const trace_file file = open_as(whole.substr(0, size));
    ASSERT_EQ(parts_in(file), parts_where([&](auto& part) { return part.end() <= size; })) << size;
    for (const event& e : file.events({})) ASSERT_LE(e.sequence, file.records({}).range().total);
    // A cut right after a checkpoint leaves the trace that was there then.
    const bool at_checkpoint = file::chunk_magic[0] == static_cast<std::uint8_t>(whole[size]) &&
                               size > 56 && whole[size - 56 + 12] == int(file::chunk_type::end);
    if (!at_checkpoint) {
      ASSERT_THAT(file.damage(), Contains(HasSubstr("truncated"))) << size;
    }
  }
}

TEST_F(damaged_file, any_changed_byte_costs_at_most_its_chunk) {
  for (std::size_t at = 0; at < whole.size(); ++at) {
    std::string changed = whole;
    changed[at] ^= 0x10;
    const trace_file file = open_as(changed);
    const std::string expected = parts_where([at](const chunk_location& part) {
      return at < part.offset + sizeof part.header || at >= part.end();
    });
    ASSERT_EQ(parts_in(file), expected) << at;
    if (expected != "11111" || file.events({}).size() != part_count) {
      ASSERT_FALSE(file.damage().empty()) << at;
    }
  }
}

TEST_F(damaged_file, a_scan_finds_its_way_past_any_changed_byte) {
  for (std::size_t at = 0; at < whole.size() - 1; ++at) {
    std::string changed = whole.substr(0, whole.size() - 1);
    changed[at] ^= 0x10;
    ASSERT_EQ(parts_in(open_as(changed)),
              parts_where([at](auto& part) { return at < part.offset || at >= part.end(); }))
        << at;
  }
}

TEST_F(damaged_file, bytes_taken_out_or_put_in_cost_only_their_chunk) {
  const chunk_location& part = parts[2];
  for (const std::string& changed :
       {std::string(whole).erase(part.offset, part.end() - part.offset),
        std::string(whole).erase(part.end() - 20, 15),
        std::string(whole).insert(part.end() - 20, 10'000, '\0')}) {
    const trace_file file = open_as(changed);
    EXPECT_EQ(parts_in(file), "11011");
    EXPECT_EQ(file.records({}).size(), records.size());
    EXPECT_THAT(file.damage(), Contains(HasSubstr("records 200 to 299 of thread 701")));
  }
}

TEST_F(damaged_file, lost_newest_records_are_gaps_and_not_the_end) {
  const trace_file file = open_as(whole.erase(parts[4].offset, 10));
  EXPECT_TRUE(file.records({})[0] == record(gap{gap_reason::damaged_file}));
  EXPECT_THAT(file.damage(), Contains("records 400 to 499 of thread 701 are missing"));
}

TEST_F(damaged_file, chunks_of_another_file_are_not_taken_for_its_own) {
  write_everything(folder / "other");
  const trace_file file = open_as(whole.insert(parts[1].offset, contents_of(folder / "other")));
  EXPECT_EQ(parts_in(file), "11111");
  EXPECT_EQ(file.threads().size(), 1U);
}

TEST_F(damaged_file, a_file_that_shrinks_while_open_reads_as_gaps) {
  const trace_file file = open_as(whole);
  ASSERT_EQ(truncate(path.c_str(), static_cast<off_t>(parts[3].offset)), 0);
  EXPECT_EQ(parts_in(file), "11100");
}

TEST_F(damaged_file, what_is_no_trace_is_refused_by_name) {
  const auto refusal = [](const std::string& name) {
    const auto opened = trace_file::open(name);
    EXPECT_THAT(opened.error().message, HasSubstr(name));
    return opened.error().code;
  };
  EXPECT_EQ(refusal(folder / "absent"), error_code::not_found);
  EXPECT_EQ(refusal(folder.path()), error_code::bad_format);
  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  EXPECT_EQ(refusal(folder / "pipe"), error_code::bad_format);
  for (const std::string& contents : {std::string(), whole.substr(0, 9), std::string(9000, 'x')}) {
    put_contents(path, contents);
    EXPECT_EQ(refusal(path), error_code::bad_format);
  }
  file::file_header later{.version = 2};
  later.checksum = file::header_checksum(later);
  put_contents(path, whole.replace(0, sizeof later, reinterpret_cast<char*>(&later), sizeof later));
  EXPECT_EQ(refusal(path), error_code::unsupported);
}

// Files whose checksums are right and whose contents are not.
class hostile_file : public testing::Test {
 protected:
  void add(const file::chunk_header& header, file::byte_view payload) {
    must(chunks.write(header, {&payload, 1}));
  }
  void add_records(sequence_number first, std::uint32_t count, file::byte_view payload) {
    add({.type = file::chunk_type::records, .first = first, .count = count}, payload);
  }
  trace_file open() {
    must(chunks.seal());
    must(chunks.file().publish());
    return must(trace_file::open(folder / "trace"));
  }
  static bytes payload_of(const std::vector<record>& records) {
    file::block_builder builder;
    builder.append(records);
    file::block_codec codec;
    bytes joined;
    for (const file::byte_view part : codec.encode(builder.block()))
      joined.insert(joined.end(), part.begin(), part.end());
    return joined;
  }

  scratch_folder folder;
  file::chunk_writer chunks{must(file::output_file::create(folder / "trace"))};
};

TEST_F(hostile_file, cannot_make_a_record_point_outside_its_table) {
  const bytes payload = payload_of(wander(300, 20));
  file::block_codec codec;
  file::record_block block;
  for (const std::size_t wrong_count : {0, 299, 301})
    EXPECT_FALSE(codec.decode(payload, wrong_count, block));
  for (std::size_t bit = 0; bit < 8 * payload.size(); ++bit) {
    bytes changed = payload;
    changed[bit / 8] ^= 1 << bit % 8;
    if (!codec.decode(changed, 300, block)) continue;
    ASSERT_EQ(block.ids.size(), 300U);
    ASSERT_LT(std::ranges::max(block.ids), block.edges.size());
  }
}

TEST_F(hostile_file, cannot_claim_endless_or_overlapping_records) {
  const bytes payload = payload_of(wander(10, 3));
  for (const sequence_number first : {0ULL, 5ULL, 1ULL << 60, ~0ULL - 3})
    add_records(first, 10, payload);
  add_records(1ULL << 61, ~0U, payload);
  file::entry_writer entries;
  entries.add(file::thread_entry{{}, {0, 1ULL << 62}});
  add({.type = file::chunk_type::entries}, entries.pending());
  const trace_file file = open();
  EXPECT_TRUE(oldest_first(file.records({})) == wander(10, 3));
  EXPECT_THAT(file.damage(), Contains(HasSubstr("out of order")));
}

TEST_F(hostile_file, cannot_give_events_that_make_no_sense) {
  file::entry_writer entries;
  entries.add(file::thread_entry{{}, {0, 10}});
  entries.add({}, {9, code_unmapped{1, 2, 99}});
  entries.add({}, {3, pc_moved{}});
  entries.add({}, {11, pc_moved{}});
  entries.add({}, {0, code_unmapped{2, 1}});
  entries.add({}, {0, code_mapped{nullptr}});
  entries.add({}, {0, code_mapped{std::make_shared<code_mapping>(code_mapping{2, 1})}});
  entries.add({}, {0, code_saved{std::make_shared<code_copy>(code_copy{~0ULL, {1, 2}})}});
  entries.add(thread_id{8}, {0, pc_moved{}});
  add({.type = file::chunk_type::entries}, entries.pending());
  add_records(0, 10, payload_of(wander(10, 3)));
  const trace_file file = open();
  ASSERT_EQ(file.events({}).size(), 2U);
  EXPECT_EQ(file.events({})[0].sequence, 3U);
  EXPECT_EQ(std::get<code_unmapped>(file.events({})[1].what).uncertain_since, 9U);
  EXPECT_EQ(file.damage().size(), 3U);
}

TEST_F(hostile_file, cannot_expand_without_bound) {
  add({.type = file::chunk_type::entries}, bytes(300 << 20));
  EXPECT_THAT(open().damage(), Contains(HasSubstr("too large")));
}

TEST_F(hostile_file, may_hold_chunks_and_entries_of_unknown_types) {
  add({.type = file::chunk_type{99}}, bytes{1, 2, 3});
  add({.type = file::chunk_type::entries}, bytes{20, 1, 0, 120, 1, 0});
  EXPECT_TRUE(open().damage().empty());
}

}  // namespace
}  // namespace bts::test
