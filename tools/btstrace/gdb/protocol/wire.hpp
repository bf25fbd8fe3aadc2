// SPDX-License-Identifier: MIT
// How the remote protocol writes numbers and bytes, and frames them as "$payload#checksum".
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace bts::gdb {

std::string to_hex(std::string_view data);
std::optional<std::string> from_hex(std::string_view text);

// The whole of `text` as a hexadecimal number of at most 64 bits.
std::optional<std::uint64_t> parse_hex_number(std::string_view text);

// Binary data, with the characters that framing reserves escaped.
std::string escape(std::string_view data);
std::optional<std::string> unescape(std::string_view text);

// For an attribute's value. Whatever is not printable ASCII becomes '?', since GDB rejects a whole
// document for one byte that is not UTF-8.
std::string escape_xml(std::string_view text);

// The protocol numbers signals in its own way, the same on every system.
int to_gdb_signal(int linux_signal);
// 0 if Linux has no such signal.
int to_linux_signal(int gdb_signal);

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
  enum class position { between_packets, payload, checksum };

  frame finish();

  position position_ = position::between_packets;
  std::string payload_;
  std::string checksum_;
  bool oversized_ = false;
};

// Binary data in `payload` must be escaped already.
std::string frame_packet(std::string_view payload);
std::string frame_notification(std::string_view payload);

}  // namespace bts::gdb
