// SPDX-License-Identifier: MIT
#include "framing.hpp"

#include <cstdint>
#include <utility>

#include "encoding.hpp"

namespace bts::gdb {
namespace {

constexpr char control_c = 3;

std::uint8_t checksum_of(std::string_view payload) {
  std::uint8_t sum = 0;
  for (const char byte : payload) sum += static_cast<std::uint8_t>(byte);
  return sum;
}

std::string framed(char start, std::string_view payload) {
  const auto sum = static_cast<char>(checksum_of(payload));
  return start + std::string(payload) + '#' + to_hex({&sum, 1});
}

}  // namespace

std::optional<frame> frame_decoder::feed(char byte) {
  if (byte == '$') {
    *this = {};
    place_ = place::payload;
    return std::nullopt;
  }
  switch (place_) {
    case place::between_packets:
      if (byte == control_c) return frame{frame::type::interrupt};
      if (byte == '-') return frame{frame::type::resend};
      break;
    case place::payload:
      if (byte == '#')
        place_ = place::checksum;
      else if (payload_.size() < max_packet_size)
        payload_ += byte;
      else
        oversized_ = true;
      break;
    case place::checksum:
      checksum_ += byte;
      if (checksum_.size() == 2) return finish();
      break;
  }
  return std::nullopt;
}

frame frame_decoder::finish() {
  place_ = place::between_packets;
  if (oversized_) return {frame::type::oversized};
  if (parse_hex_number(checksum_) != checksum_of(payload_)) return {frame::type::bad_checksum};
  return {frame::type::packet, std::move(payload_)};
}

std::string frame_packet(std::string_view payload) {
  return framed('$', payload);
}

std::string frame_notification(std::string_view payload) {
  return framed('%', payload);
}

}  // namespace bts::gdb
