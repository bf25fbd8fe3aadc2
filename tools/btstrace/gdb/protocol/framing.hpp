// SPDX-License-Identifier: MIT
// Cuts a byte stream into packets ("$payload#checksum"), and frames replies.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace bts::gdb {

// The longest payload, in either direction.
inline constexpr std::size_t max_packet_size = std::size_t{128} << 10;

struct frame {
  enum class type { packet, bad_checksum, oversized, interrupt, resend };
  type kind = type::packet;
  std::string payload;  // Of a packet.
};

// Holds at most max_packet_size bytes, whatever it is fed. Bytes between packets are ignored, and
// a '$' always starts a packet, so it finds its way again after noise.
class frame_decoder {
 public:
  // Returns the frame that `byte` completes.
  std::optional<frame> feed(char byte);

 private:
  enum class place { between_packets, payload, checksum };

  frame finish();

  place place_ = place::between_packets;
  std::string payload_;
  std::string checksum_;
  bool oversized_ = false;
};

// Binary data in `payload` must be escaped already.
std::string frame_packet(std::string_view payload);
std::string frame_notification(std::string_view payload);

}  // namespace bts::gdb
