// SPDX-License-Identifier: MIT
// Feeds bytes to all that reads what GDB sends: framing, the parser and breakpoint conditions.
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "gdb/protocol/condition.hpp"
#include "gdb/protocol/request.hpp"
#include "gdb/protocol/wire.hpp"

namespace {

using namespace bts::gdb;

void require(bool holds) {
  if (!holds) std::abort();
}

void evaluate(std::string_view bytecode) {
  const auto answer = [](std::uint64_t key) -> std::optional<std::uint64_t> {
    if (key % 7 == 6) return std::nullopt;
    return key * 0x9e3779b97f4a7c15;
  };
  evaluate_condition(bytecode, {answer, [&](std::uint64_t address, std::size_t size) {
                                  require(size <= sizeof address);
                                  return answer(address);
                                }});
}

void parse(std::string_view payload) {
  const request::any parsed = parse_request(payload);
  if (const auto* point = std::get_if<request::change_point>(&parsed))
    for (const std::string& condition : point->conditions) evaluate(condition);
  if (const auto* run = std::get_if<request::run>(&parsed)) require(!run->arguments.empty());
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  // Directly too, since a mutation seldom keeps a checksum right.
  parse(input);
  evaluate(input);

  frame_decoder decoder;
  for (const char byte : input)
    if (const auto whole = decoder.feed(byte)) parse(whole->payload);

  // Whatever came before, the next good packet gets through.
  const std::string_view sent = input.substr(0, max_packet_size / 2);
  std::optional<frame> last;
  for (const char byte : frame_packet(escape(sent))) last = decoder.feed(byte);
  require(last && last->kind == frame::type::packet && unescape(last->payload) == sent);
  return 0;
}
