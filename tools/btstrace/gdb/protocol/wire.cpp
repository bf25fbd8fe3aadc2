// SPDX-License-Identifier: MIT
#include "wire.hpp"

#include <algorithm>
#include <charconv>
#include <csignal>
#include <iterator>
#include <utility>

namespace bts::gdb {
namespace {

constexpr char escape_mark = '}';
constexpr char escape_mask = 0x20;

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

// Indexed by GDB's number; 0 stands for a signal that Linux lacks.
constexpr int classic_signals[] = {0,        SIGHUP,  SIGINT,  SIGQUIT, SIGILL,  SIGTRAP,   SIGABRT,
                                   0,        SIGFPE,  SIGKILL, SIGBUS,  SIGSEGV, SIGSYS,    SIGPIPE,
                                   SIGALRM,  SIGTERM, SIGURG,  SIGSTOP, SIGTSTP, SIGCONT,   SIGCHLD,
                                   SIGTTIN,  SIGTTOU, SIGIO,   SIGXCPU, SIGXFSZ, SIGVTALRM, SIGPROF,
                                   SIGWINCH, 0,       SIGUSR1, SIGUSR2, SIGPWR};

constexpr int gdb_realtime_33 = 45;  // 34 to 63 follow it.
constexpr int gdb_realtime_32 = 77;
constexpr int gdb_realtime_64 = 78;
constexpr int gdb_unknown_signal = 143;

}  // namespace

std::string to_hex(std::string_view data) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string text;
  text.reserve(data.size() * 2);
  for (const unsigned char byte : data) {
    text += digits[byte >> 4];
    text += digits[byte & 15];
  }
  return text;
}

std::optional<std::string> from_hex(std::string_view text) {
  if (text.size() % 2 != 0) return std::nullopt;
  std::string data;
  for (; !text.empty(); text.remove_prefix(2)) {
    const auto byte = parse_hex_number(text.substr(0, 2));
    if (!byte) return std::nullopt;
    data += static_cast<char>(*byte);
  }
  return data;
}

std::optional<std::uint64_t> parse_hex_number(std::string_view text) {
  std::uint64_t value = 0;
  const auto [end, failure] = std::from_chars(text.begin(), text.end(), value, 16);
  if (failure != std::errc{} || end != text.end()) return std::nullopt;
  return value;
}

std::string escape(std::string_view data) {
  std::string text;
  text.reserve(data.size());
  for (const char byte : data) {
    const bool reserved = byte == '$' || byte == '#' || byte == '*' || byte == escape_mark;
    if (reserved) text += escape_mark;
    text += reserved ? static_cast<char>(byte ^ escape_mask) : byte;
  }
  return text;
}

std::optional<std::string> unescape(std::string_view text) {
  std::string data;
  bool escaped = false;
  for (const char byte : text) {
    if (escaped)
      data += static_cast<char>(byte ^ escape_mask);
    else if (byte != escape_mark)
      data += byte;
    escaped = !escaped && byte == escape_mark;
  }
  if (escaped) return std::nullopt;
  return data;
}

std::string escape_xml(std::string_view text) {
  std::string escaped;
  for (const char byte : text) {
    if (byte == '<' || byte == '>' || byte == '&' || byte == '"')
      escaped += "&#" + std::to_string(byte) + ';';
    else
      escaped += byte >= ' ' && byte <= '~' ? byte : '?';
  }
  return escaped;
}

std::optional<frame> frame_decoder::feed(char byte) {
  if (byte == '$') {
    *this = {};
    position_ = position::payload;
    return std::nullopt;
  }
  switch (position_) {
    case position::between_packets:
      if (byte == control_c) return frame{frame::type::interrupt};
      if (byte == '-') return frame{frame::type::resend};
      break;
    case position::payload:
      if (byte == '#')
        position_ = position::checksum;
      else if (payload_.size() < max_packet_size)
        payload_ += byte;
      else
        oversized_ = true;
      break;
    case position::checksum:
      checksum_ += byte;
      if (checksum_.size() == 2) return finish();
      break;
  }
  return std::nullopt;
}

frame frame_decoder::finish() {
  position_ = position::between_packets;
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

int to_gdb_signal(int linux_signal) {
  if (linux_signal == 32) return gdb_realtime_32;
  if (linux_signal == 64) return gdb_realtime_64;
  if (linux_signal > 32) return gdb_realtime_33 + linux_signal - 33;
  const auto* found = std::ranges::find(classic_signals, linux_signal);
  if (found == std::end(classic_signals)) return gdb_unknown_signal;
  return static_cast<int>(found - classic_signals);
}

int to_linux_signal(int gdb_signal) {
  for (int signal = 1; signal < NSIG; ++signal)
    if (to_gdb_signal(signal) == gdb_signal) return signal;
  return 0;
}

}  // namespace bts::gdb
