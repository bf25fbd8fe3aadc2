// SPDX-License-Identifier: MIT
#include "maps/mapped_files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include <fmt/core.h>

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

// The path is tried as the process sees it, then as we do, which is how the maps show it in a
// chroot. Overlay file systems give maps and stat different devices, so only the inodes are
// compared.
std::string find_mapped_file(pid_t tid, const std::string& path, const file_identity& file) {
  if (file.inode == 0 || !path.starts_with('/')) return {};
  for (const std::string& candidate : {proc_path(tid, "root" + path), path}) {
    struct stat status{};
    if (stat(candidate.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
        status.st_ino == file.inode) {
      return candidate;
    }
  }
  return {};
}

// For a file that has no name: the loader maps the headers too.
std::optional<elf_identity> identify_in_memory(const maps_entry& code,
                                               const std::vector<maps_entry>& maps,
                                               const breakpoint_table& memory) {
  const auto read = [&](std::uint64_t offset, std::span<std::uint8_t> out) {
    return std::ranges::any_of(maps, [&](const maps_entry& entry) {
      const std::uint64_t address = entry.address_of(file_position{offset});
      return entry.file == code.file && entry.range.contains(address) &&
             out.size() <= entry.range.end - address &&
             memory.read(address, out).size() == out.size();
    });
  };
  return identify_whole_elf(read, code.offset);
}

void set_identity(code_mapping& mapping, std::optional<elf_identity> identity) {
  if (!identity) return;
  mapping.image_offset = identity->image_offset;
  mapping.build_id = std::move(identity->build_id);
  mapping.code_checksum = identity->code_checksum;
}

unique_fd open_for_reading(const std::string& path) {
  return unique_fd(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
}

std::string mapped_file_link(pid_t tid, address_range range) {
  return proc_path(tid, fmt::format("map_files/{:x}-{:x}", range.start, range.end));
}

// The mapping of a file that follows `code`, unless that begins a new image.
const maps_entry* rest_of_image_after(const maps_entry& code, const std::vector<maps_entry>& maps) {
  const maps_entry* before = nullptr;
  for (const maps_entry& entry : maps) {
    if (entry.file.inode == 0 || entry.file == code.file) continue;
    if (entry.range.start > code.range.start)
      return entry.offset != file_position{} || (before && before->file == entry.file) ? &entry
                                                                                       : nullptr;
    before = &entry;
  }
  return nullptr;
}

// Where in its file the image has the code for `address`, given that `rest` maps a later part. lld
// puts several segments into one page of the file, and then the first that fits is the one.
std::optional<std::uint64_t> code_offset_in(const elf_identity& image, const maps_entry& rest,
                                            std::uint64_t address) {
  const std::uint64_t offset = bytes_before(rest.offset);
  for (const load_segment& mapped : image.segments) {
    if (mapped.executable != rest.executable || offset < page_floor(mapped.offset) ||
        offset >= mapped.offset + mapped.size)
      continue;
    const std::uint64_t bias = rest.address_of(file_position{mapped.offset}) - mapped.address;
    for (const load_segment& code : image.segments)
      if (code.executable &&
          address_range{page_floor(code.address), code.address + code.size}.contains(address -
                                                                                     bias))
        return address - bias - code.address + code.offset;
  }
  return std::nullopt;
}

// To have its code on huge pages, a program copies it to memory without a file, and puts that in
// its place. Such a mapping is given the file's name and identity, but not `has_file`, so its bytes
// are still saved. They must be the file's, or still blank: some programs map first and then copy.
void recognise_moved_code(pid_t tid, const maps_entry& entry, const std::vector<maps_entry>& maps,
                          const breakpoint_table& memory, code_mapping& mapping) {
  const maps_entry* rest = entry.path == "[vdso]" ? nullptr : rest_of_image_after(entry, maps);
  if (!rest) return;
  const std::string path = read_link(mapped_file_link(tid, rest->range));
  const unique_fd file = open_for_reading(find_mapped_file(tid, path, rest->file));
  const auto read = [&](std::uint64_t offset, std::span<std::uint8_t> out) {
    return pread(file.get(), out.data(), out.size(), static_cast<off_t>(offset)) == std::ssize(out);
  };
  auto image = file ? identify_whole_elf(read, rest->offset) : std::nullopt;
  const auto offset = image ? code_offset_in(*image, *rest, mapping.start) : std::nullopt;
  if (!offset) return;

  // The end of the page is compared, since a copy may begin only where the segment does.
  using sample = std::array<std::uint8_t, 256>;
  sample in_file{}, in_memory{};
  (void)read(*offset + page_size - in_file.size(), in_file);
  (void)memory.read(mapping.start + page_size - in_memory.size(), in_memory);
  if (in_memory != in_file && in_memory != sample{}) return;
  mapping.path = path;
  mapping.file_offset = *offset;
  set_identity(mapping, std::move(image));
}

}  // namespace

file_version version_of(int file) {
  struct stat status{};
  if (fstat(file, &status) != 0) return {};
  return {status.st_dev, status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
}

described_mapping describe_mapping(pid_t tid, const maps_entry& entry, address_range part,
                                   const std::vector<maps_entry>& maps,
                                   const breakpoint_table& memory) {
  code_mapping mapping;
  file_version version;
  mapping.start = part.start;
  mapping.end = part.end;
  mapping.path = unescaped(entry.path);
  if (entry.file.inode != 0) mapping.file_offset = bytes_before(entry.position_of(part.start));
  const std::string path = find_mapped_file(tid, mapping.path, entry.file);
  if (const unique_fd file = open_for_reading(path)) {
    mapping.has_file = true;
    version = version_of(file.get());
    set_identity(mapping, identify_elf(file.get(), entry.position_of(part.start)));
  } else if (auto image =
                 entry.file.inode != 0 ? identify_in_memory(entry, maps, memory) : std::nullopt) {
    set_identity(mapping, std::move(image));
  } else {
    recognise_moved_code(tid, entry, maps, memory, mapping);
  }
  return {std::make_shared<const code_mapping>(std::move(mapping)), version};
}

bool holds_build_of(int file, const code_mapping& mapping) {
  const std::optional<elf_identity> image = identify_elf(file, file_position{mapping.file_offset});
  return image && image->build_id == mapping.build_id &&
         image->code_checksum == mapping.code_checksum &&
         image->image_offset == mapping.image_offset;
}

unique_fd open_same_build(const std::string& path, const code_mapping& mapping) {
  // Opening a device can itself have an effect.
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  unique_fd file = open_for_reading(path);
  return file && holds_build_of(file.get(), mapping) ? std::move(file) : unique_fd();
}

unique_fd open_through_process(pid_t pid, const code_mapping& mapping) {
  for (const std::string& path : {proc_path(pid, "root" + mapping.path), proc_path(pid, "exe"),
                                  mapped_file_link(pid, {mapping.start, mapping.end})})
    if (unique_fd file = open_same_build(path, mapping)) return file;
  for (const int descriptor : numbered_entries(proc_path(pid, "fd"))) {
    const std::string path = proc_path(pid, "fd/" + std::to_string(descriptor));
    if (read_link(path) != mapping.path) continue;
    if (unique_fd file = open_same_build(path, mapping)) return file;
  }
  return {};
}

unique_fd open_mapped_file(pid_t tid, const std::string& path, const file_identity& file) {
  unique_fd opened = open_for_reading(find_mapped_file(tid, path, file));
  struct stat status{};
  const bool is_same = fstat(opened.get(), &status) == 0 && status.st_ino == file.inode;
  return is_same ? std::move(opened) : unique_fd();
}

bool is_still_there(pid_t tid, const std::string& path, const file_identity& file) {
  return !find_mapped_file(tid, path, file).empty();
}

}  // namespace bts
