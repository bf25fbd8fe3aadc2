// SPDX-License-Identifier: MIT
#pragma once

#include <gelf.h>

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <bts/error.hpp>
#include <bts/symbols.hpp>

#include "support/address_range.hpp"

namespace bts {

struct elf_section {
  Elf_Scn* handle = nullptr;
  GElf_Shdr header{};
  std::string_view name;

  // Null if it has no contents.
  [[nodiscard]] Elf_Data* data() const;
  [[nodiscard]] std::span<const std::uint8_t> contents() const;
};

// Bytes that are usually an ELF image. If they are not, it has no segments and no sections.
class elf_image {
 public:
  // Opens nothing but regular files.
  static result<std::unique_ptr<elf_image>> open(const std::string& path, std::uint64_t offset = 0);
  static std::unique_ptr<elf_image> from_bytes(bytes contents, std::string path = {});

  elf_image(const elf_image&) = delete;
  elf_image& operator=(const elf_image&) = delete;
  ~elf_image();

  [[nodiscard]] const std::string& path() const { return path_; }
  // If not, path() is only a name for messages.
  [[nodiscard]] bool is_on_disk() const { return !mapping_.empty(); }
  [[nodiscard]] Elf* handle() const { return elf_; }
  [[nodiscard]] bool is_32_bit() const { return gelf_getclass(elf_) == ELFCLASS32; }
  // As opposed to a library.
  [[nodiscard]] bool is_program() const;
  [[nodiscard]] std::span<const std::uint8_t> contents() const { return contents_; }
  [[nodiscard]] const bytes& build_id() const { return build_id_; }
  [[nodiscard]] const std::vector<elf_segment>& segments() const { return segments_; }
  [[nodiscard]] const std::vector<elf_section>& sections() const { return sections_; }
  [[nodiscard]] const elf_section* section(std::string_view name) const;
  // From an ELF address to the end of its segment.
  [[nodiscard]] std::span<const std::uint8_t> at_address(std::uint64_t address) const;
  // Whether a section of instructions holds the ELF address. A debug file knows that too.
  [[nodiscard]] bool holds_code(std::uint64_t address) const;

  // The contents of a section such as ".debug_info", decompressed if zlib or zstd was used. Empty
  // if it is missing or damaged. Changes to them stay in this object.
  [[nodiscard]] std::span<std::uint8_t> debug_section(const std::string& name) const;
  // MiniDebugInfo: the image with the other symbols, which a stripped file may carry. Or null.
  [[nodiscard]] std::unique_ptr<elf_image> mini_debug_info() const;

 private:
  elf_image() = default;
  void parse(std::span<std::uint8_t> image);

  std::string path_;
  std::span<std::uint8_t> mapping_;
  bytes owned_;
  std::span<std::uint8_t> contents_;
  Elf* elf_ = nullptr;
  bytes build_id_;
  std::vector<elf_segment> segments_;
  std::vector<elf_section> sections_;
  std::vector<address_range> code_ranges_;
  mutable std::map<std::string, bytes> decompressed_;  // By the name of the section.
};

}  // namespace bts
