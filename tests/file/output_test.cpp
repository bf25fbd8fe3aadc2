// SPDX-License-Identifier: MIT
// What a writer does to the path that it is given.
#include <fcntl.h>
#include <sys/fsuid.h>
#include <sys/stat.h>

#include <gmock/gmock.h>

#include "file/made_trace.hpp"
#include "file/scratch_folder.hpp"

namespace bts::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class output : public testing::Test {
 protected:
  static mode_t mode_of(const std::string& name) {
    struct stat facts{};
    EXPECT_EQ(lstat(name.c_str(), &facts), 0);
    return facts.st_mode;
  }
  std::size_t records_on_disk() { return must(trace_file::open(path)).records({}).size(); }

  scratch_folder folder;
  std::string path = folder / "trace";
};

// Root passes every permission check, unless it touches files as somebody else.
struct as_ordinary_user {
  as_ordinary_user() { setfsuid(65534); }
  ~as_ordinary_user() { setfsuid(geteuid()); }
};

TEST_F(output, is_private_whatever_was_there_and_whatever_the_umask) {
  put_contents(path, "old");
  chmod(path.c_str(), 0666);
  const mode_t before = umask(0277);
  write_everything(path);
  umask(before);
  EXPECT_EQ(mode_of(path), S_IFREG | 0600U);
  EXPECT_THAT(folder.names(), ElementsAre("trace"));
}

TEST_F(output, leaves_no_mark_until_published) {
  put_contents(path, "old");
  for (const std::string& name : {path, folder / "new"}) {
    trace_writer writer = must(trace_writer::create(name));
    writer.save(trace_of_everything());
    must(writer.checkpoint());
  }
  EXPECT_EQ(contents_of(path), "old");
  EXPECT_THAT(folder.names(), ElementsAre("trace"));
}

TEST_F(output, takes_no_thread_twice_and_nothing_after_its_end) {
  trace_writer twice = must(trace_writer::create(path));
  twice.save(trace_of_everything());
  twice.save(trace_of_everything());
  EXPECT_EQ(twice.finish().error().message, "thread 700 has been saved already");
  trace_writer finished = must(trace_writer::create(path));
  must(finished.finish());
  EXPECT_EQ(finished.checkpoint().error().message, "the trace is finished already");
}

TEST_F(output, goes_where_a_link_points) {
  ASSERT_EQ(symlink("trace", (folder / "link").c_str()), 0);
  for (const char* target : {"absent", "present"}) {
    write_everything(folder / "link");
    EXPECT_TRUE(S_ISLNK(mode_of(folder / "link"))) << target;
    EXPECT_GT(records_on_disk(), 0U) << target;
  }
}

TEST_F(output, can_be_a_pipe) {
  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  const int reader = open((folder / "pipe").c_str(), O_RDONLY | O_NONBLOCK);
  EXPECT_EQ(must(trace_writer::create(folder / "pipe")).duplicate().error().code,
            error_code::unsupported);
  write_everything(folder / "pipe");
  std::string received(65536, '\0');
  received.resize(read(reader, received.data(), received.size()));
  close(reader);
  put_contents(path, received);
  expect_same_trace(must(trace_file::open(path)), trace_of_everything());
  EXPECT_TRUE(S_ISFIFO(mode_of(folder / "pipe")));
}

TEST_F(output, can_be_a_file_in_a_folder_that_cannot_be_written) {
  put_contents(path, std::string(100'000, 'x'));
  chmod(path.c_str(), 0666);
  chmod(folder.path().c_str(), 0555);
  {
    const as_ordinary_user user;
    EXPECT_EQ(trace_writer::create(folder / "new").error().code, error_code::permission_denied);
    write_everything(path);
  }
  chmod(folder.path().c_str(), 0700);
  const trace_file file = must(trace_file::open(path));
  expect_same_trace(file, trace_of_everything());
  EXPECT_THAT(file.damage(), IsEmpty());
}

TEST_F(output, is_refused_by_name_where_it_cannot_go) {
  for (const std::string& name :
       {folder.path(), folder / "absent/trace", folder / "absent/", std::string()})
    EXPECT_THAT(trace_writer::create(name).error().message, HasSubstr("cannot write " + name));
}

TEST_F(output, remembers_a_full_disk) {
  trace_writer writer = must(trace_writer::create("/dev/full"));
  writer.save(trace_of_everything());
  EXPECT_EQ(writer.status().error().system_errno, ENOSPC);
  EXPECT_THAT(writer.finish().error().text(), HasSubstr("/dev/full: No space left on device"));
}

TEST_F(output, shows_the_last_checkpoint_while_writing_goes_on) {
  const std::vector<record> records = wander(200'000, 150'000);  // More than a chunk.
  {
    trace_writer writer = must(trace_writer::create(path));
    must(writer.publish());
    writer.on_thread({});
    writer.on_records({}, 0, std::span(records).first(10));
    must(writer.checkpoint());
    writer.on_records({}, 10, std::span(records).subspan(10));
    EXPECT_EQ(records_on_disk(), 10U);
    EXPECT_THAT(must(trace_file::open(path)).damage(), IsEmpty());
  }
  EXPECT_GT(records_on_disk(), 65'000U);
  EXPECT_THAT(must(trace_file::open(path)).damage(), ElementsAre(HasSubstr("truncated")));
}

TEST_F(output, of_a_duplicate_is_left_alone_by_the_original) {
  const made_trace made = trace_of_everything();
  trace_writer writer = must(trace_writer::create(path));
  writer.save(made, made.all[0].info);
  trace_writer snapshot = must(writer.duplicate());
  for (trace_writer* each : {&snapshot, &writer}) {
    each->save(made, made.all[1].info);
    each->save(made, made.all[2].info);
    must(each->finish());
    ASSERT_EQ(rename(path.c_str(), (folder / (each == &writer ? "final" : "snapshot")).c_str()), 0);
  }
  for (const char* name : {"snapshot", "final"})
    expect_same_trace(must(trace_file::open(folder / name)), made);
}

}  // namespace
}  // namespace bts::test
