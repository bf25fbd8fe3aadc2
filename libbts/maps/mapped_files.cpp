// SPDX-License-Identifier: MIT
#include "maps/mapped_files.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "maps/elf_identity.hpp"
#include "support/unique_fd.hpp"

namespace bts {
namespace {

// The maps file shows a newline as \012.
std::string unescaped(std::string path) {
  for (std::size_t at = 0; (at = path.find("\\012", at)) != std::string::npos;) {
    path.replace(at, 4, "\n");
  }
  return path;
}

// The path is tried as we see it, then as the process does. Overlay file systems give maps and
// stat different devices, so only the inodes are compared.
std::string find_mapped_file(pid_t tid, const std::string& path, const file_identity& file) {
  if (file.inode == 0 || !path.starts_with('/')) return {};
  for (const std::string& candidate : {path, proc_path(tid, "root" + path)}) {
    struct stat status{};
    if (stat(candidate.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
        status.st_ino == file.inode) {
      return candidate;
    }
  }
  return {};
}

// For a file that has no name: the loader maps the headers too.
bytes build_id_in_memory(const maps_entry& code, const std::vector<maps_entry>& maps,
                         const breakpoint_table& memory) {
  const auto read = [&](std::uint64_t offset, std::span<std::uint8_t> out) {
    return std::ranges::any_of(maps, [&](const maps_entry& entry) {
      return entry.file == code.file && offset >= entry.offset &&
             out.size() <= entry.range.size() &&
             offset - entry.offset <= entry.range.size() - out.size() &&
             memory.read(entry.range.start + offset - entry.offset, out).size() == out.size();
    });
  };
  const auto identity = identify_whole_elf(read, code.offset);
  return identity ? identity->build_id : bytes();
}

}  // namespace

std::shared_ptr<const code_mapping> describe_mapping(pid_t tid, const maps_entry& entry,
                                                     address_range part,
                                                     const std::vector<maps_entry>& maps,
                                                     const breakpoint_table& memory) {
  code_mapping mapping;
  mapping.start = part.start;
  mapping.end = part.end;
  mapping.path = unescaped(entry.path);
  if (entry.file.inode != 0) mapping.file_offset = entry.offset + (part.start - entry.range.start);
  const std::string path = find_mapped_file(tid, mapping.path, entry.file);
  if (const unique_fd file{open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)}) {
    mapping.has_file = true;
    if (auto identity = identify_elf(file.get(), mapping.file_offset)) {
      mapping.image_offset = identity->image_offset;
      mapping.build_id = std::move(identity->build_id);
      mapping.code_checksum = identity->code_checksum;
    }
  } else if (entry.file.inode != 0) {
    mapping.build_id = build_id_in_memory(entry, maps, memory);
  }
  return std::make_shared<const code_mapping>(std::move(mapping));
}

bool is_still_there(pid_t tid, const std::string& path, const file_identity& file) {
  return !find_mapped_file(tid, path, file).empty();
}

}  // namespace bts
