// SPDX-License-Identifier: MIT
#include "maps/code_writers.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <span>

namespace bts {
namespace {

bool can_see_descriptors(pid_t tid) {
  return access(proc_path(tid, "fd").c_str(), R_OK) == 0 || errno != EACCES;
}

void add_descriptor(code_writers& writers, pid_t tid, int descriptor) {
  const std::string link = proc_path(tid, "fd/" + std::to_string(descriptor));
  struct stat status{};
  // The link's own mode tells how the file was opened.
  if (lstat(link.c_str(), &status) < 0 || !(status.st_mode & S_IWUSR)) return;
  if (stat(link.c_str(), &status) < 0 || !S_ISREG(status.st_mode)) return;
  writers.files.insert({status.st_dev, status.st_ino});
  // /proc may be mounted anywhere, and the thread that the file was opened through may be gone.
  if (status.st_size != 0) return;
  const std::string target = read_link(link);
  writers.reach_all_memory |= target.ends_with("/mem") || target.ends_with("/mem (deleted)");
}

}  // namespace

// Overlay file systems and btrfs give the maps and stat different devices. Comparing the inodes
// alone errs on the safe side.
bool code_writers::can_write(const file_identity& file) const {
  return file.inode != 0 &&
         (are_hidden || std::ranges::any_of(files, [&](const file_identity& open) {
            return open.inode == file.inode;
          }));
}

code_writers find_code_writers(pid_t tid, const std::vector<maps_entry>& maps) {
  code_writers writers{.are_hidden = !can_see_descriptors(tid)};
  // One that is read-only now can be made writable later, after its descriptor has been closed.
  for (const maps_entry& entry : maps) {
    if (entry.shared) writers.files.insert(entry.file);
  }
  for (const int descriptor : numbered_entries(proc_path(tid, "fd"))) {
    add_descriptor(writers, tid, descriptor);
  }
  return writers;
}

code_writers find_code_writers(pid_t tid, int descriptor) {
  code_writers writers{.reach_all_memory = !can_see_descriptors(tid)};
  add_descriptor(writers, tid, descriptor);
  return writers;
}

// See Documentation/admin-guide/mm/pagemap.rst.
bool has_edited_pages(pid_t tid, address_range range) {
  constexpr std::uint64_t present_or_swapped = std::uint64_t{3} << 62;
  constexpr std::uint64_t of_a_file = std::uint64_t{1} << 61;
  const unique_fd file(open(proc_path(tid, "pagemap").c_str(), O_RDONLY | O_CLOEXEC));
  std::array<std::uint64_t, 512> pages;
  for (std::uint64_t at = range.start; at < range.end; at += pages.size() * page_size) {
    const auto part = std::span(pages).first(std::min(pages.size(), (range.end - at) / page_size));
    const auto offset = static_cast<off_t>(at / page_size * sizeof pages[0]);
    if (pread(file.get(), part.data(), part.size_bytes(), offset) !=
        std::ssize(std::as_bytes(part))) {
      return true;
    }
    for (const std::uint64_t page : part) {
      if ((page & present_or_swapped) && !(page & of_a_file)) return true;
    }
  }
  return false;
}

}  // namespace bts
