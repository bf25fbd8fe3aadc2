// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <numeric>

#include <gmock/gmock.h>

#include <bts/pack.hpp>

#include "analysis/built_trace.hpp"
#include "file/scratch_folder.hpp"
#include "maps/elf_identity.hpp"
#include "support/unique_fd.hpp"
#include "symbols/file_finder.hpp"

namespace bts::test {
namespace {

class packing : public testing::Test {
 protected:
  scratch_folder folder;
  std::string path = folder / "trace";
  trace_writer writer = *trace_writer::create(path);
};

TEST_F(packing, keeps_files_that_end_on_either_side_of_a_piece) {
  constexpr std::size_t piece = 16 << 20;
  bytes contents(piece + 1);
  std::iota(contents.end() - 200, contents.end(), 0);
  const std::size_t sizes[] = {0, piece - 1, piece, piece + 1};
  for (const std::size_t size : sizes)
    writer.add_file(std::to_string(size), std::span(contents).last(size));
  ASSERT_TRUE(writer.finish());

  const trace_file file = *trace_file::open(path);
  for (const std::size_t size : sizes) {
    const bytes wanted(contents.end() - static_cast<std::ptrdiff_t>(size), contents.end());
    EXPECT_TRUE(file.packed_file(std::to_string(size)) == wanted) << size;
  }
  EXPECT_FALSE(file.packed_file("another"));
  EXPECT_THAT(file.damage(), testing::IsEmpty());
}

TEST_F(packing, takes_no_file_that_the_trace_merely_names) {
  put_contents(folder / "private", "not for a bug report");
  const code_mapping forged{
      .start = 0x1000, .end = 0x2000, .path = folder / "private", .has_file = true};
  built_trace run;
  run.map(forged);
  writer.save(run);
  ASSERT_TRUE(writer.finish());

  const auto summary = *pack_trace(path, path, {});
  EXPECT_THAT(summary->added, testing::IsEmpty());
  EXPECT_THAT(summary->warnings, testing::ElementsAre(testing::HasSubstr("private is left out")));
  EXPECT_FALSE(trace_file::open(path)->packed_file(binary_key(forged)));
}

TEST_F(packing, does_not_replace_a_trace_that_is_being_recorded) {
  ASSERT_TRUE(writer.checkpoint());
  ASSERT_TRUE(writer.publish());
  EXPECT_EQ(pack_trace(path, path, {}).error().code, error_code::busy);
  EXPECT_TRUE(pack_trace(path, folder / "copy", {}));
}

TEST_F(packing, while_recording_tells_of_a_binary_that_changed) {
  const std::string program = contents_of(BTS_BUILD_DIR "/examples/crash/host");
  const unique_fd memory(memfd_create("host", MFD_CLOEXEC));
  ASSERT_EQ(write(memory.get(), program.data(), program.size()), std::ssize(program));
  const code_mapping mapping{.path = "/memfd:host (deleted)",
                             .build_id = identify_elf(memory.get(), file_position{0})->build_id};
  binary_keeper keeper(writer);
  keeper.note(getpid(), mapping);
  ASSERT_EQ(ftruncate(memory.get(), 0), 0);
  EXPECT_THAT(keeper.save(), testing::ElementsAre(testing::HasSubstr("it has changed")));
  ASSERT_TRUE(writer.finish());
  EXPECT_FALSE(trace_file::open(path)->packed_file(binary_key(mapping)));
}

}  // namespace
}  // namespace bts::test
