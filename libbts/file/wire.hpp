// SPDX-License-Identifier: MIT
// Numbers and strings as bytes. A writer and a reader take the same calls, so that one function
// template describes a structure in both directions.
#pragma once

#include <concepts>
#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <type_traits>

#include <bts/event.hpp>

namespace bts::file {

using byte_view = std::span<const std::uint8_t>;

template <typename T>
concept byte_string = std::same_as<T, std::string> || std::same_as<T, bytes>;

// Small differences of either sign become small numbers.
constexpr std::uint64_t fold_sign(std::uint64_t difference) {
  return difference << 1 ^ (0 - (difference >> 63));
}
constexpr std::uint64_t unfold_sign(std::uint64_t folded) {
  return folded >> 1 ^ (0 - (folded & 1));
}

class wire_writer {
 public:
  explicit wire_writer(bytes& out) : out_(&out) {}

  // LEB128.
  void number(std::uint64_t value) {
    for (; value >= 0x80; value >>= 7) out_->push_back(static_cast<std::uint8_t>(value | 0x80));
    out_->push_back(static_cast<std::uint8_t>(value));
  }
  void blob(byte_view data) {
    number(data.size());
    out_->insert(out_->end(), data.begin(), data.end());
  }

  template <typename... Fields>
  void operator()(const Fields&... fields) {
    (put(fields), ...);
  }

 private:
  template <typename T>
  void put(const T& value) {
    if constexpr (byte_string<T>)
      blob({reinterpret_cast<const std::uint8_t*>(value.data()), value.size()});
    else if constexpr (std::is_signed_v<T>)
      number(static_cast<std::make_unsigned_t<T>>(value));
    else
      number(static_cast<std::uint64_t>(value));
  }

  bytes* out_;
};

// After a read past the end or of a value that does not fit, ok() is false and all reads as zero.
class wire_reader {
 public:
  explicit wire_reader(byte_view in) : in_(in) {}

  [[nodiscard]] bool ok() const { return ok_; }
  [[nodiscard]] byte_view rest() const { return in_; }
  void require(bool condition) {
    if (condition) return;
    ok_ = false;
    in_ = {};
  }

  std::uint64_t number() {
    std::uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && !in_.empty(); shift += 7) {
      const std::uint8_t byte = in_.front();
      in_ = in_.subspan(1);
      value |= std::uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return value;
    }
    require(false);
    return 0;
  }
  byte_view take(std::uint64_t size) {
    require(size <= in_.size());
    const byte_view taken = in_.first(ok_ ? size : 0);
    in_ = in_.subspan(taken.size());
    return taken;
  }
  byte_view blob() { return take(number()); }

  template <typename... Fields>
  void operator()(Fields&... fields) {
    (get(fields), ...);
  }

 private:
  template <typename T>
  void get(T& value) {
    if constexpr (byte_string<T>) {
      const byte_view data = blob();
      value.assign(data.begin(), data.end());
    } else {
      const std::uint64_t wide = number();
      require(wide <= std::numeric_limits<std::uint64_t>::max() >> (64 - 8 * sizeof(T)));
      value = static_cast<T>(wide);
    }
  }

  byte_view in_;
  bool ok_ = true;
};

}  // namespace bts::file
