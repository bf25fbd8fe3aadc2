// SPDX-License-Identifier: MIT
// Debug sections, opened with libdw.
//
// libdw is given the sections and never their file. So it can read what libelf can't decompress and
// what it could not find itself, and it opens none of the paths that the sections name, which are
// not trusted.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <elfutils/libdw.h>

#include "symbols/elf_image.hpp"

namespace bts {

class dwarf_file {
 public:
  // The ordinary debug sections of `image`, which must outlive the result.
  static std::unique_ptr<dwarf_file> open(const elf_image& image);
  // The split unit `id` from a .dwo file or a .dwp package. Its addresses stay in `program`, where
  // `skeleton` says. Null if `split` has no such unit.
  static std::unique_ptr<dwarf_file> open_split(const elf_image& split, std::uint64_t id,
                                                const elf_image& program, Dwarf_Die& skeleton);

  dwarf_file(const dwarf_file&) = delete;
  dwarf_file& operator=(const dwarf_file&) = delete;
  ~dwarf_file();

  // Null if libdw refuses the sections.
  [[nodiscard]] Dwarf* handle() const { return dwarf_; }
  // The entry at the top of each unit.
  [[nodiscard]] std::vector<Dwarf_Die> units() const;

 private:
  struct named_section {
    std::string name;
    std::span<std::uint8_t> contents;
  };
  explicit dwarf_file(std::vector<named_section> sections);

  bytes headers_;
  Elf* elf_ = nullptr;
  Dwarf* dwarf_ = nullptr;
};

// What ties a skeleton to its split unit; 0 for a unit of another kind.
std::uint64_t split_unit_id(Dwarf_Die& unit);

// Empty, or 0, if the entry has no such attribute.
std::string string_attribute(Dwarf_Die& entry, unsigned name);
Dwarf_Word number_attribute(Dwarf_Die& entry, unsigned name);

// A linker keeps the line table of code that it discards, and gives it addresses from 0 on, which
// may reach into real code. libdw sorts all rows of a unit by address, and then can't tell the two
// apart. This moves the discarded ones out of the way, and must come before libdw reads the table.
void hide_discarded_lines(const elf_image& image, Dwarf_Die& unit);

}  // namespace bts
