// SPDX-License-Identifier: MIT
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>

namespace bts {

// Reads little-endian fields from bytes that are not trusted. Past their end it yields zeroes.
class byte_reader {
 public:
  explicit byte_reader(std::span<const std::uint8_t> data, std::uint64_t position = 0)
      : data_(data), position_(std::min(position, data.size())) {}

  [[nodiscard]] std::size_t position() const { return position_; }
  [[nodiscard]] bool at_end() const { return position_ == data_.size(); }
  void skip(std::uint64_t count) { position_ += std::min(count, data_.size() - position_); }

  std::uint8_t byte() { return at_end() ? 0 : data_[position_++]; }

  // A number of `size` bytes, at most 8.
  std::uint64_t fixed(unsigned size, bool is_signed = false) {
    std::uint64_t value = 0;
    for (unsigned index = 0; index < size; ++index) value |= std::uint64_t{byte()} << 8 * index;
    return extend(value, 8 * size, is_signed);
  }

  std::uint64_t leb128(bool is_signed = false) {
    std::uint64_t value = 0;
    unsigned bits = 0;
    for (std::uint8_t next = 0x80; (next & 0x80) != 0 && bits < 64; bits += 7) {
      next = byte();
      value |= std::uint64_t{next & 0x7fU} << bits;
    }
    return extend(value, bits, is_signed);
  }

  // Up to the next zero byte, which is skipped.
  std::string_view text() {
    const auto rest = data_.subspan(position_);
    const std::size_t length = std::ranges::find(rest, 0) - rest.begin();
    skip(length + 1);
    return {reinterpret_cast<const char*>(rest.data()), length};
  }

 private:
  static std::uint64_t extend(std::uint64_t value, unsigned bits, bool is_signed) {
    const bool is_negative = is_signed && bits < 64 && (value >> (bits - 1) & 1) != 0;
    return is_negative ? value | ~std::uint64_t{0} << bits : value;
  }

  std::span<const std::uint8_t> data_;
  std::size_t position_;
};

// The `size` bytes from `offset` on, or as many of them as there are.
template <typename Byte>
std::span<Byte> part_of(std::span<Byte> data, std::uint64_t offset,
                        std::uint64_t size = UINT64_MAX) {
  offset = std::min(offset, data.size());
  return data.subspan(offset, std::min(size, data.size() - offset));
}

}  // namespace bts
