// SPDX-License-Identifier: MIT
#include <algorithm>

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <bts/code_search.hpp>
#include <bts/session.hpp>

#include "file/scratch_folder.hpp"

namespace bts::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::UnorderedElementsAre;

class code_search : public testing::Test {
 protected:
  static void SetUpTestSuite() {
    live.emplace(*session::launch({{NAMED_CODE}}, {.source = source_kind::translate}));
    ASSERT_TRUE(live->resume_all());
    ASSERT_EQ(live->wait()->signal, SIGUSR1);
    code.emplace(*live);
  }
  static void TearDownTestSuite() {
    code.reset();
    live.reset();
  }

  static result<std::vector<const place*>> find(const std::string& location) {
    return find_code(*code, thread_id{0}, location);
  }
  // The signatures, with a "+" for a place that is no function's entry; or the error.
  static std::vector<std::string> functions(const std::string& location) {
    const auto found = find(location);
    if (!found) return {found.error().text()};
    std::vector<std::string> names;
    for (const place* where : *found)
      names.push_back(where->function->signature + (where->is_function_entry() ? "" : "+"));
    return names;
  }
  static std::string line_with(const std::string& comment) {
    const std::string text = contents_of(BTS_SOURCE_DIR "/tests/analysis/named_code.cpp");
    return std::to_string(1 + std::ranges::count(text.substr(0, text.find(comment)), '\n'));
  }

  static inline std::optional<session> live;
  static inline std::optional<resolver> code;
};

TEST_F(code_search, takes_every_spelling_of_a_function) {
  for (const char* name : {"_ZNK8geometry5shape4areaEi", "geometry::shape::area(int) const",
                           "shape::area(int)", " area ( int )\n"})
    EXPECT_THAT(functions(name), ElementsAre("geometry::shape::area(int) const")) << name;
  for (const char* name : {"area", "shape::area", "::geometry::shape::area", "geometry::*::are?"})
    EXPECT_EQ(functions(name).size(), 2) << name;
  EXPECT_THAT(functions("area(char const *,long)"), ElementsAre(HasSubstr("(char const*, long)")));
  EXPECT_THAT(functions("shape::operator <"), ElementsAre(HasSubstr("shape::operator<(")));
  EXPECT_THAT(functions("larger"),
              UnorderedElementsAre(HasSubstr("larger<int>"), HasSubstr("larger<long>")));
  EXPECT_THAT(functions("larger<long>"), ElementsAre("long geometry::larger<long>(long, long)"));
}

TEST_F(code_search, prefers_a_whole_name_and_knows_aliases) {
  const place* entry = find("other_name")->at(0);
  for (const char* name : {"handle_request", "handle_request()", "::handle_request"})
    EXPECT_THAT(*find(name), ElementsAre(entry)) << name;
  EXPECT_THAT(functions("geometry::handle_request"), ElementsAre("geometry::handle_request(int)"));
  ASSERT_TRUE(find("__libc_malloc"));
  EXPECT_THAT(*find("malloc"), Contains(find("__libc_malloc")->at(0)));
}

TEST_F(code_search, finds_each_copy_of_a_line) {
  EXPECT_EQ(find("named_code.cpp:" + line_with("The inlined line"))->size(), 2);
  const std::string line = line_with("The line after it");
  const auto found = *find("named_code.cpp:" + line);
  ASSERT_EQ(found.size(), 1);
  EXPECT_EQ(std::to_string(code->source_frames(*found[0])[0].line), line);
  for (const std::string& same :
       {"./analysis//named_code.cpp:" + line, "../tests/analysis/named_code.cpp:" + line + ":7:",
        "named_code.cpp:" + line_with("The empty line")})
    EXPECT_EQ(*find(same), found) << same;
  EXPECT_THAT(functions("code.cpp:" + line), ElementsAre(HasSubstr("no line table names that")));
  EXPECT_THAT(functions("named_code.cpp:" + line_with("The line between")),
              ElementsAre(HasSubstr("that line has no code")));
}

TEST_F(code_search, takes_an_address_of_the_run_of_the_linker_or_in_a_file) {
  const place* entry = find("handle_request")->at(0);
  for (const std::string& same :
       {fmt::format("{:#x}", entry->address), fmt::format("*{:#X}", *entry->elf_address),
        fmt::format("{:016x}", *entry->elf_address),
        fmt::format("named_code+{:#x}", entry->file_offset)})
    EXPECT_THAT(*find(same), ElementsAre(entry)) << same;
  EXPECT_THAT(functions(fmt::format("{:#x}", entry->address + 1)),
              ElementsAre(HasSubstr("within an instruction of")));
  EXPECT_EQ(find("0x8").error().code, error_code::not_found);
}

TEST_F(code_search, says_what_to_try_for_a_name_that_is_not_there) {
  for (const char* name : {"handle_reqeust", "HandleRequest", "handle_req", "web::handle_request"})
    EXPECT_THAT(near_names(*code, thread_id{0}, name), Contains("handle_request")) << name;
  EXPECT_THAT(functions("shape::aera"), ElementsAre(HasSubstr("geometry::shape::area")));
  EXPECT_THAT(functions("qqqqqqqq"), ElementsAre(HasSubstr("inlined")));
  EXPECT_THAT(functions("strcspn"), ElementsAre(HasSubstr("strcspn@plt")));
  EXPECT_THAT(functions("strlen@plt"), Contains("strlen@plt"));
}

TEST_F(code_search, refuses_what_is_no_location) {
  for (const std::string& text : std::vector<std::string>{
           "", " ", "::", "a.c:", "a.c:0", ":12", "401136", "0x", "0xg", std::string(5000, 'a')})
    EXPECT_EQ(find(text).error().code, error_code::invalid_argument) << text;
}

}  // namespace
}  // namespace bts::test
