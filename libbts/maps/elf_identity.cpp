// SPDX-License-Identifier: MIT
#include "maps/elf_identity.hpp"

#include <elf.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <vector>

#include "support/address_range.hpp"

namespace bts {
namespace {

// How far before its code an embedded image's header is looked for.
constexpr std::uint64_t max_header_distance = std::uint64_t{256} << 20;
constexpr std::uint64_t max_note_bytes = 64 << 10;
constexpr std::uint64_t max_checked_bytes = 4 << 20;
constexpr std::size_t max_segments = 512;
constexpr std::size_t max_build_id_bytes = 64;

struct candidate {
  elf_identity identity;
  bool has_code_there = false;  // An executable segment holds the offset that was asked about.
};

template <typename T>
bool read_exactly(const file_reader& read, std::uint64_t offset, std::span<T> out) {
  return read(offset, {reinterpret_cast<std::uint8_t*>(out.data()), out.size_bytes()});
}

// Of the size and the beginning of the first code segment. The ELF header is left out, since
// stripping changes it.
template <typename Segment>
std::uint32_t checksum_of_code(const file_reader& read, std::uint64_t start,
                               const std::vector<Segment>& segments) {
  const auto code = std::ranges::find_if(segments, [](const Segment& segment) {
    return segment.p_type == PT_LOAD && (segment.p_flags & PF_X) &&
           segment.p_filesz > sizeof(Elf64_Ehdr);
  });
  if (code == segments.end()) return 0;
  const std::uint64_t skipped = code->p_offset == 0 ? sizeof(Elf64_Ehdr) : 0;
  bytes contents(std::min<std::uint64_t>(code->p_filesz - skipped, max_checked_bytes));
  if (!read(start + code->p_offset + skipped, contents)) return 0;
  return crc32_z(static_cast<std::uint32_t>(code->p_filesz), contents.data(), contents.size());
}

bytes find_build_id(std::span<const std::uint8_t> notes, std::uint64_t alignment) {
  const auto align = [=](std::uint64_t at) { return (at + alignment - 1) & ~(alignment - 1); };
  for (std::uint64_t at = 0; at + sizeof(Elf64_Nhdr) <= notes.size();) {
    Elf64_Nhdr note;
    std::memcpy(&note, &notes[at], sizeof note);
    const std::uint64_t name = at + sizeof note;
    const std::uint64_t contents = align(name + note.n_namesz);
    if (contents + note.n_descsz > notes.size()) break;
    if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof ELF_NOTE_GNU &&
        note.n_descsz <= max_build_id_bytes &&
        std::memcmp(&notes[name], ELF_NOTE_GNU, sizeof ELF_NOTE_GNU) == 0) {
      const auto id = notes.subspan(contents, note.n_descsz);
      return {id.begin(), id.end()};
    }
    at = align(contents + note.n_descsz);
  }
  return {};
}

template <typename Header, typename Segment>
std::optional<candidate> read_image(const file_reader& read, std::uint64_t start,
                                    std::uint64_t file_offset) {
  Header header;
  if (!read_exactly(read, start, std::span(&header, 1))) return std::nullopt;
  if (header.e_phentsize != sizeof(Segment) || header.e_phnum > max_segments) return std::nullopt;
  std::vector<Segment> segments(header.e_phnum);
  if (!read_exactly(read, start + header.e_phoff, std::span(segments))) return std::nullopt;

  candidate found{.identity = {.image_offset = start, .build_id = {}}};
  const std::uint64_t wanted = file_offset - start;
  bool is_loaded = false;
  for (const Segment& segment : segments) {
    const std::uint64_t offset = segment.p_offset;
    if (segment.p_type == PT_LOAD)
      found.identity.segments.push_back(
          {segment.p_vaddr, offset, segment.p_filesz, (segment.p_flags & PF_X) != 0});
    if (segment.p_type == PT_LOAD && wanted >= (offset & ~(page_size - 1)) &&
        wanted < offset + segment.p_filesz) {
      is_loaded = true;
      found.has_code_there |= (segment.p_flags & PF_X) != 0;
    } else if (segment.p_type == PT_NOTE && found.identity.build_id.empty()) {
      bytes notes(std::min<std::uint64_t>(segment.p_filesz, max_note_bytes));
      if (read_exactly(read, start + offset, std::span(notes)))
        found.identity.build_id = find_build_id(notes, segment.p_align == 8 ? 8 : 4);
    }
  }
  if (!is_loaded) return std::nullopt;
  if (found.identity.build_id.empty())
    found.identity.code_checksum = checksum_of_code(read, start, segments);
  return found;
}

// The image that begins at `start`, if there is one and it loads `file_offset`.
std::optional<candidate> image_at(const file_reader& read, std::uint64_t start,
                                  std::uint64_t file_offset) {
  std::uint8_t ident[EI_NIDENT];
  if (!read_exactly(read, start, std::span<std::uint8_t>(ident))) return std::nullopt;
  if (std::memcmp(ident, ELFMAG, SELFMAG) != 0) return std::nullopt;
  if (ident[EI_CLASS] == ELFCLASS32)
    return read_image<Elf32_Ehdr, Elf32_Phdr>(read, start, file_offset);
  return read_image<Elf64_Ehdr, Elf64_Phdr>(read, start, file_offset);
}

}  // namespace

std::optional<elf_identity> identify_whole_elf(const file_reader& read, file_position code) {
  const std::optional<candidate> found = image_at(read, 0, bytes_before(code));
  return found ? std::optional(found->identity) : std::nullopt;
}

std::optional<elf_identity> identify_elf(int fd, file_position code) {
  const std::uint64_t file_offset = bytes_before(code);
  const file_reader read = [fd](std::uint64_t offset, std::span<std::uint8_t> out) {
    return pread(fd, out.data(), out.size(), static_cast<off_t>(offset)) == std::ssize(out);
  };
  const std::optional<candidate> outermost = image_at(read, 0, file_offset);
  if (outermost && outermost->has_code_there) return outermost->identity;

  // An image can only be mapped in place if it begins on a page boundary.
  for (std::uint64_t start = file_offset & ~(page_size - 1);
       start != 0 && file_offset - start <= max_header_distance; start -= page_size) {
    if (const auto embedded = image_at(read, start, file_offset)) return embedded->identity;
  }
  if (outermost) return outermost->identity;
  return std::nullopt;
}

}  // namespace bts
