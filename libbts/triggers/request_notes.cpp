// SPDX-License-Identifier: MIT
#include "triggers/request_notes.hpp"

#include <gelf.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include <bts/snapshot.h>

namespace bts {
namespace {

constexpr std::uint64_t most_note_bytes = 1 << 20;
constexpr std::uint8_t nop_opcode = 0x90;

// The ELF addresses that the notes of one segment name. They are searched for and not walked, since
// a linker such as mold puts notes of different alignments into one segment.
void add_requests(int file, const GElf_Phdr& segment, std::vector<std::uint64_t>& addresses) {
  std::int32_t distance = 0;
  const struct {
    GElf_Nhdr header;
    char name[12];
  } start{{sizeof BTS_SNAPSHOT_NOTE_NAME, sizeof distance, BTS_SNAPSHOT_NOTE_TYPE},
          BTS_SNAPSHOT_NOTE_NAME};
  std::vector<char> notes(std::min(segment.p_filesz, most_note_bytes));
  if (pread(file, notes.data(), notes.size(), static_cast<off_t>(segment.p_offset)) !=
      std::ssize(notes))
    return;
  for (std::size_t at = sizeof start; at + sizeof distance <= notes.size(); at += 4) {
    if (std::memcmp(&notes[at - sizeof start], &start, sizeof start) != 0) continue;
    std::memcpy(&distance, &notes[at], sizeof distance);
    addresses.push_back(segment.p_vaddr + at + distance);
  }
}

}  // namespace

std::vector<file_position> find_snapshot_requests(int file) {
  elf_version(EV_CURRENT);
  const std::unique_ptr<Elf, int (*)(Elf*)> image(elf_begin(file, ELF_C_READ, nullptr), elf_end);
  std::vector<GElf_Phdr> code;
  std::vector<std::uint64_t> addresses;
  GElf_Phdr segment;
  for (int index = 0; gelf_getphdr(image.get(), index, &segment) != nullptr; ++index) {
    if (segment.p_type == PT_NOTE) add_requests(file, segment, addresses);
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0) code.push_back(segment);
  }
  std::vector<file_position> found;
  for (const std::uint64_t address : addresses) {
    for (const GElf_Phdr& holder : code) {
      const std::uint64_t offset = address - holder.p_vaddr + holder.p_offset;
      std::uint8_t opcode = 0;
      if (address - holder.p_vaddr < holder.p_filesz &&
          pread(file, &opcode, 1, static_cast<off_t>(offset)) == 1 && opcode == nop_opcode)
        found.push_back(file_position{offset});
    }
  }
  return found;
}

}  // namespace bts
