// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <random>

#include <gmock/gmock.h>

#include <bts/escape.hpp>
#include <bts/jit_map.hpp>

#include "analysis/built_trace.hpp"
#include "file/scratch_folder.hpp"
#include "maps/elf_identity.hpp"
#include "support/unique_fd.hpp"
#include "symbols/elf_image.hpp"
#include "symbols/function_names.hpp"
#include "symbols/jit_names.hpp"

namespace bts::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(demangle, gives_the_bare_name) {
  const std::pair<const char*, const char*> cases[] = {
      {"main", "main"},
      {"_Znot mangled", "_Znot mangled"},
      {"_ZNK5shape4areaEi", "shape::area"},
      {"_Z3maxIiET_S0_S0_", "max<int>"},
      {"_Z1fIiEPKcv", "f<int>"},
      {"_ZN1AclEv", "A::operator()"},
      {"_ZltI1AEbT_S1_", "operator< <A>"},
      {"_Znwm@plt", "operator new@plt"},
      {"_Z1fPFviE.cold", "f.cold"},
      {"_ZN12_GLOBAL__N_11fEv", "(anonymous namespace)::f"},
      {"_ZZ4mainENKUlvE_clEv", "main::{lambda()#1}::operator()"},
      {"_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"},
      {"_ZN13_$LT$a..B$GT$4drop17h0123456789abcdefE", "<a::B>::drop"},
      {"_RNvNtCs1234_4core3fmt5write", "core::fmt::write"},
  };
  for (const auto& [symbol, name] : cases) EXPECT_EQ(demangle(symbol).name, name);
  EXPECT_EQ(demangle("_ZNK5shape4areaEi").signature, "shape::area(int) const");
}

TEST(demangle, takes_long_symbols_and_suffixes_after_dotted_names) {
  const std::string word(2000, 'a');
  EXPECT_EQ(demangle("_Z2000" + word + "v").name, word);
  EXPECT_EQ(demangle("_ZN13_$LT$a..B$GT$4drop17h0123456789abcdefE.cold").name, "<a::B>::drop.cold");
}

TEST(short_name, leaves_out_no_more_than_it_must) {
  const std::pair<const char*, const char*> cases[] = {
      {"std::vector<int, std::allocator<int> >::at", "std::vector<int, std::allocator<int> >::at"},
      {"parse<std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> > >",
       "parse<std::string >"},
      {"(anonymous namespace)::connection_table::describe[abi:cxx11]",
       "connection_table::describe"},
      {"run<std::pair<std::vector<long>, std::vector<long> >, int>", "run<std::pair<...>, int>"},
      {"std::vector<server::connection, std::allocator<server::connection> >::operator[]",
       "std::vector<...>::operator[]"},
      {"std::operator<< <std::char_traits<char>, some::very_long::second_argument>",
       "std::operator<< <...>"},
      {"serve(server::connection const&, server::request&)::{lambda(int, int)#2}::operator()",
       "serve(...)::{lambda(...)#2}::operator()"},
      {"<alloc::vec::Vec<T,A> as core::ops::index::Index<I>>::index",
       "alloc::vec::Vec<T,A>::index"},
      {"core::ptr::drop_in_place<fn(alloc::string::String) -> u8>::{{closure}}",
       "core::ptr::drop_in_place<...>::{{closure}}"},
      {"company::product::storage::detail::write_ahead_log::append",
       "...::storage::detail::write_ahead_log::append"},
      {"JS:*render /srv/application/node_modules/templates/lib/page.js:12",
       "JS:*render /srv/applic...emplates/lib/page.js:12"},
  };
  for (const auto& [name, wanted] : cases) EXPECT_EQ(short_name(name), wanted);
}

TEST(short_name, fits_and_stays_text_whatever_it_is_given) {
  const char* pieces[] = {"<", ">", "(", ")", "::", " as ", "operator", "->", "name", "\u4e16"};
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::string name;
    for (auto count = random() % 60; count > 0; --count) name += pieces[random() % 10];
    const std::size_t columns = 3 + random() % 50;
    const std::string shortened = short_name(name, columns);
    ASSERT_LE(display_width(shortened), columns) << name;
    ASSERT_EQ(printable(shortened), shortened) << name;
  }
}

TEST(display_width, counts_the_columns_of_a_terminal) {
  EXPECT_EQ(display_width("a\u4e16\u754c"), 5);
  EXPECT_EQ(display_width("e\u0301"), 1);
}

std::vector<std::string> jit_names_at(std::string_view map, std::uint64_t address) {
  jit_names names(map);
  std::vector<std::string> found;
  for (const function_info* line : names.find(address)) found.push_back(line->name);
  return found;
}

TEST(jit_names, reads_every_spelling_of_a_line) {
  for (const char* map :
       {"1a00 1f JS:f a.js:1\n", "0x1A00 0X1F JS:f a.js:1", "\n  1a00\t1f \tJS:f a.js:1 \r\n\r\n",
        "\xef\xbb\xbf"
        "1a00 1f JS:f a.js:1\r2000 1 g\r"}) {
    EXPECT_THAT(jit_names_at(map, 0x1a1e), ElementsAre("JS:f a.js:1")) << map;
    EXPECT_THAT(jit_names_at(map, 0x1a1f), ElementsAre()) << map;
    EXPECT_EQ(jit_names(map).complaint(), "") << map;
  }
}

TEST(jit_names, finds_all_lines_for_an_address_in_their_order) {
  EXPECT_THAT(jit_names_at("50 10 late\n0 100 wide\n10 8 other\n", 0x55),
              ElementsAre("late", "wide"));
}

TEST(jit_names, names_a_bad_line_and_keeps_the_others) {
  const char* map = "10 8 good\n20 8\nffffffffffffffff 2 wraps\n30;8;x\n";
  EXPECT_THAT(jit_names(map).complaint(), testing::AllOf(HasSubstr("line 2"), HasSubstr("2 more")));
  EXPECT_THAT(jit_names_at(map, 0x10), ElementsAre("good"));
}

class jit_map_file : public testing::Test {
 protected:
  ~jit_map_file() override { unlink(path.c_str()); }
  static std::string refusal(uid_t owner = geteuid()) {
    const result<std::string> text = read_jit_map(getpid(), owner);
    return text ? "none" : text.error().message;
  }
  std::string path = "/tmp/perf-" + std::to_string(getpid()) + ".map";
  scratch_folder folder;
};

TEST_F(jit_map_file, is_read_only_for_its_owner) {
  put_contents(path, "10 8 f\n");
  EXPECT_EQ(*read_jit_map(getpid(), geteuid()), "10 8 f\n");
  EXPECT_THAT(refusal(geteuid() + 1), HasSubstr("belongs to user"));
}

TEST_F(jit_map_file, is_neither_a_link_nor_a_pipe) {
  const std::string other = folder / "other";
  put_contents(other, "10 8 f\n");
  ASSERT_EQ(symlink(other.c_str(), path.c_str()), 0);
  EXPECT_THAT(refusal(), HasSubstr("is a link"));
  unlink(path.c_str());
  ASSERT_EQ(link(other.c_str(), path.c_str()), 0);
  EXPECT_THAT(refusal(), HasSubstr("is a link"));
  unlink(path.c_str());
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  EXPECT_THAT(refusal(), HasSubstr("not a regular file"));
  unlink(path.c_str());
  EXPECT_EQ(read_jit_map(getpid(), geteuid()).error().code, error_code::not_found);
}

TEST(named_files, that_are_not_regular_are_not_opened) {
  const scratch_folder folder;
  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  built_trace run;
  run.map({.start = 0x1000,
           .end = 0x2000,
           .file_offset = 0x500,
           .path = folder / "pipe",
           .has_file = true});
  resolver code = run.make_resolver();
  EXPECT_EQ(code.locate(only_thread, 0, 0x1001).file_offset, 0x501);
  EXPECT_THAT(code.warnings(), ElementsAre(HasSubstr("pipe is not a regular file")));
}

TEST(elf_identity, finds_an_image_in_the_middle_of_a_file) {
  constexpr std::uint64_t padding = 3 * 4096;
  const std::string program = BTS_BUILD_DIR "/examples/crash/host";
  const auto image = *elf_image::open(program);
  const auto code = *std::ranges::find(image->segments(), true, &elf_segment::executable);
  const scratch_folder folder;
  put_contents(folder / "bundle", std::string(padding, 'x') + contents_of(program));
  const unique_fd bundle(open((folder / "bundle").c_str(), O_RDONLY | O_CLOEXEC));

  const auto found = identify_elf(bundle.get(), file_position{padding + code.offset});
  ASSERT_TRUE(found);
  EXPECT_EQ(found->image_offset, padding);
  EXPECT_EQ(found->build_id, image->build_id());
  EXPECT_EQ(found->build_id.size(), 20);
  EXPECT_FALSE(identify_elf(bundle.get(), file_position{4096}));
}

}  // namespace
}  // namespace bts::test
