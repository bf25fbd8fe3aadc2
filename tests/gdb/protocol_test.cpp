// SPDX-License-Identifier: MIT
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "gdb/protocol/condition.hpp"
#include "gdb/protocol/redirection.hpp"
#include "gdb/protocol/request.hpp"
#include "gdb/protocol/wire.hpp"

namespace bts::gdb {
namespace {

std::vector<frame> decode(std::string_view stream) {
  frame_decoder decoder;
  std::vector<frame> frames;
  for (const char byte : stream)
    if (auto whole = decoder.feed(byte)) frames.push_back(*whole);
  return frames;
}

TEST(framing, finds_packets_among_noise) {
  const auto frames = decode("+junk$cut short$g#67\3-$g#68$g#zz");
  ASSERT_EQ(frames.size(), 5);
  EXPECT_EQ(frames[0].payload, "g");
  EXPECT_EQ(frames[1].kind, frame::type::interrupt);
  EXPECT_EQ(frames[2].kind, frame::type::resend);
  EXPECT_EQ(frames[3].kind, frame::type::bad_checksum);
  EXPECT_EQ(frames[4].kind, frame::type::bad_checksum);
}

TEST(framing, carries_every_byte) {
  std::string data;
  for (int byte = 0; byte < 256; ++byte) data += static_cast<char>(byte);
  const auto frames = decode(frame_packet(escape(data)));
  ASSERT_EQ(frames.size(), 1);
  EXPECT_EQ(unescape(frames[0].payload), data);
  EXPECT_EQ(from_hex(to_hex(data)), data);
}

TEST(framing, refuses_one_byte_over_the_limit) {
  const std::string longest(max_packet_size, 'a');
  const auto frames = decode(frame_packet(longest + 'a') + frame_packet(longest));
  ASSERT_EQ(frames.size(), 2);
  EXPECT_EQ(frames[0].kind, frame::type::oversized);
  EXPECT_EQ(frames[1].payload, longest);
}

TEST(parser, reads_resume_actions) {
  const auto actions =
      std::get<request::resume>(parse_request("vCont;r10,2f:p1f.20;C0e:p1f;t:21;c")).actions;
  ASSERT_EQ(actions.size(), 4);
  EXPECT_EQ(actions[0].kind, resume_action::type::step);
  EXPECT_EQ(actions[0].range_start, 0x10);
  EXPECT_EQ(actions[0].range_end, 0x2f);
  EXPECT_TRUE(actions[0].threads.matches(0x1f, 0x20));
  EXPECT_FALSE(actions[0].threads.matches(0x1f, 0x21));
  EXPECT_EQ(actions[1].signal, 14);
  EXPECT_TRUE(actions[1].threads.matches(0x1f, 0x21));
  EXPECT_FALSE(actions[1].threads.matches(0x20, 0x21));
  EXPECT_EQ(actions[2].kind, resume_action::type::stop);
  EXPECT_TRUE(actions[3].threads.matches(5, 6));
}

TEST(parser, reads_conditions_with_or_without_separators) {
  for (const auto* packet : {"Z0,401000,1;X1,27X2,2827", "Z0,401000,1;X1,27;X2,2827"})
    EXPECT_EQ(std::get<request::change_point>(parse_request(packet)).conditions,
              (std::vector<std::string>{"\x27", "\x28\x27"}));
}

TEST(parser, keeps_empty_arguments) {
  EXPECT_EQ(std::get<request::run>(parse_request("vRun;;61;")).arguments,
            (std::vector<std::string>{"", "a", ""}));
}

TEST(parser, tells_unknown_from_malformed) {
  for (const auto* packet : {"", "qCRC:0,4", "vMustReplyEmpty", "Z9,0,1", "vFile:unlink:61",
                             "Qbtrace:pt", "qXfer:a:write::0:", "vAttachWait;61"})
    EXPECT_TRUE(std::holds_alternative<request::unknown>(parse_request(packet))) << packet;
  for (const auto* packet : {"m",
                             "m10",
                             "m10,",
                             "m-1,1",
                             "m10000000000000000,1",
                             "m0,1x",
                             "M0,2:00",
                             "M0,1:0",
                             "X0,1:}",
                             "P0",
                             "Hx0",
                             "Hgp80000000.1",
                             "vCont",
                             "vCont;q",
                             "vRun",
                             "vRun;6100",
                             "Z0,0,1;X2,27",
                             "z0,0,1;X1,27",
                             "QNonStop:2",
                             "Qbtrace-conf:bts:size=10",
                             "QPassSignals:;",
                             "vAttach;"})
    EXPECT_TRUE(std::holds_alternative<request::malformed>(parse_request(packet))) << packet;
}

TEST(redirections, are_taken_in_order) {
  using enum redirection::type;
  std::vector<std::string> words{">program", "<in", "a", "2>>", "log", "1>&2", "", "&>", "both"};
  EXPECT_EQ(take_redirections(words), (std::vector<redirection>{{0, read, "in"},
                                                                {2, append, "log"},
                                                                {1, copy, "", 2},
                                                                {1, write, "both"},
                                                                {2, copy, "", 1}}));
  EXPECT_EQ(words, (std::vector<std::string>{">program", "a", ""}));
}

TEST(redirections, leave_other_words_alone) {
  const std::vector<std::string> given{"program", "<a>",   "a>b", "3>c", ">=5",
                                       ">&-",     "<<END", "2",   "&",   ">"};
  std::vector<std::string> words = given;
  EXPECT_TRUE(take_redirections(words).empty());
  EXPECT_EQ(words, given);
}

TEST(xml, holds_nothing_that_breaks_a_document) {
  EXPECT_EQ(escape_xml("a<\"&\n\xc3"), "a&#60;&#34;&#38;??");
}

// Register N holds N + 100; memory below 0x80 holds the size that was asked for.
std::optional<std::uint64_t> evaluate(std::string_view hex) {
  return evaluate_condition(
      *from_hex(hex), {[](std::uint64_t number) { return number + 100; },
                       [](std::uint64_t address, std::size_t size) {
                         return address < 0x80 ? std::optional<std::uint64_t>(size) : std::nullopt;
                       }});
}

TEST(condition, calculates) {
  constexpr std::uint64_t least = std::uint64_t{1} << 63;
  const std::pair<std::string_view, std::uint64_t> cases[] = {
      {"220722020327", 5},                        // 7 - 2
      {"22f9160822020527", -3},                   // -7 / 2
      {"22f9160822020727", -1},                   // -7 % 2
      {"22f9160822010a27", -4},                   // -7 >> 1
      {"22ff160822011427", 1},                    // -1 < 1
      {"22ff160822011527", 0},                    // The same, unsigned.
      {"2312342a0827", 0x34},                     // The low byte.
      {"25800000000000000022ff16080527", least},  // The division that traps a processor.
      {"26000327", 103},                          // A register.
      {"22101927", 4},                            // 32 bits of memory.
      {"2201200008220527220627", 6},              // A jump that is taken,
      {"2200200008220527220627", 5},              // and one that is not.
      {"220122022b0327", 1},                      // Swap: 2 - 1.
      {"22012202220333292927", 3},                // Rotation puts the top at the bottom.
      {"22082209320127", 8}};                     // Pick.
  for (const auto& [hex, value] : cases) EXPECT_EQ(evaluate(hex), value) << hex;
}

TEST(condition, gives_up_on_what_it_cannot_evaluate) {
  for (const auto* hex :
       {"", "27", "0227", "2201", "23ff", "220122000627", "220122400927", "210000", "2201210000",
        "21ffff", "22801727", "2201160027", "22013327", "01", "2c000127"})
    EXPECT_EQ(evaluate(hex), std::nullopt) << hex;
}

TEST(signal_numbers, agree_with_gdb) {
  const std::pair<int, int> pairs[] = {{7, 10},  {10, 30}, {17, 20}, {19, 17}, {28, 28}, {30, 32},
                                       {31, 12}, {32, 77}, {33, 45}, {63, 75}, {64, 78}};
  for (const auto& [of_linux, of_gdb] : pairs) EXPECT_EQ(to_gdb_signal(of_linux), of_gdb);
  for (int signal = 0; signal <= 64; ++signal)
    EXPECT_EQ(to_linux_signal(to_gdb_signal(signal)), signal);
}

}  // namespace
}  // namespace bts::gdb
