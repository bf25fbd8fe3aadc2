// SPDX-License-Identifier: MIT
#include "symbols/file_finder.hpp"

#include <zlib.h>

#include <algorithm>

#include <elfutils/libdwelf.h>
#include <fmt/format.h>

#include "maps/elf_identity.hpp"
#include "symbols/debuginfod.hpp"

namespace bts {
namespace {

std::string build_id_text(const bytes& build_id) {
  return build_id.empty() ? "none" : fmt::format("{:02x}", fmt::join(build_id, ""));
}

std::string directory_of(const std::string& path) {
  const std::size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, slash);
}

std::unique_ptr<elf_image> open_if_matching(const std::string& path, const bytes& build_id,
                                            std::uint64_t offset = 0) {
  auto image = elf_image::open(path, offset);
  return image && (*image)->build_id() == build_id ? *std::move(image) : nullptr;
}

// The checksum in .gnu_debuglink, which is all that ties files without a build id together.
std::uint32_t debug_link_checksum(std::span<const std::uint8_t> contents) {
  return crc32_z(0, contents.data(), contents.size());
}

bool has_checksum_of(const code_mapping& mapping, const elf_image& image) {
  const auto read = [contents = image.contents()](std::uint64_t offset,
                                                  std::span<std::uint8_t> out) {
    if (offset > contents.size() || out.size() > contents.size() - offset) return false;
    std::ranges::copy(contents.subspan(offset, out.size()), out.begin());
    return true;
  };
  const auto identity = identify_whole_elf(read, mapping.file_offset - mapping.image_offset);
  return identity && identity->code_checksum == mapping.code_checksum;
}

bool is_build_of(const code_mapping& mapping, const elf_image& image) {
  return image.build_id() == mapping.build_id &&
         (mapping.code_checksum == 0 || has_checksum_of(mapping, image));
}

}  // namespace

void file_finder::warn(std::string text) {
  if (std::ranges::find(warnings_, text) == warnings_.end()) warnings_.push_back(std::move(text));
}

std::vector<std::string> file_finder::debug_roots() const {
  std::vector<std::string> roots = options_.debug_directories;
  if (!options_.sysroot.empty()) roots.push_back(options_.sysroot + "/usr/lib/debug");
  roots.emplace_back("/usr/lib/debug");
  return roots;
}

std::unique_ptr<elf_image> file_finder::find_binary(const code_mapping& mapping) {
  constexpr std::string_view deleted = " (deleted)";
  std::string path = mapping.path;
  if (!mapping.has_file && path.ends_with(deleted)) path.resize(path.size() - deleted.size());
  // Without a build id, nothing shows that a file is the one that has since lost its name.
  if (!mapping.has_file && (mapping.build_id.empty() || !path.starts_with('/'))) return nullptr;

  auto named = elf_image::open(options_.sysroot + path, mapping.image_offset);
  if (named && is_build_of(mapping, **named)) return *std::move(named);

  if (!mapping.build_id.empty() || mapping.code_checksum != 0) {
    std::vector<std::string> copies = options_.binaries;
    for (const std::string& directory : options_.debug_directories)
      copies.push_back(directory + "/" + path.substr(path.rfind('/') + 1));
    for (const std::string& copy : copies) {
      auto found = elf_image::open(copy, mapping.image_offset);
      if (found && is_build_of(mapping, **found)) return *std::move(found);
    }
    if (auto found = find_by_build_id(mapping.build_id, false)) return found;
    if (auto found = download(mapping.build_id, false)) return found;
  }
  if (!mapping.has_file) return nullptr;
  if (named && (*named)->build_id() == mapping.build_id)
    warn((*named)->path() + " has changed since it was traced (its code differs), and is not used");
  else if (named)
    warn(fmt::format("{} has changed since it was traced (build id {}, was {}), and is not used",
                     (*named)->path(), build_id_text((*named)->build_id()),
                     build_id_text(mapping.build_id)));
  else
    warn(named.error().message);
  return nullptr;
}

std::unique_ptr<elf_image> file_finder::find_debug_file(const module_info& module,
                                                        const elf_image* binary) {
  if (auto found = find_by_build_id(module.build_id, true)) return found;
  if (auto found = binary ? find_by_debug_link(module, *binary) : nullptr) return found;
  return download(module.build_id, true);
}

std::unique_ptr<elf_image> file_finder::find_supplement(const elf_image& debug_file,
                                                        const std::string& name,
                                                        const bytes& build_id) {
  const std::string path = name.starts_with('/') ? options_.sysroot + name
                                                 : directory_of(debug_file.path()) + "/" + name;
  if (auto found = open_if_matching(path, build_id)) return found;
  if (auto found = find_by_build_id(build_id, true)) return found;
  return download(build_id, true);
}

std::unique_ptr<elf_image> file_finder::find_by_build_id(const bytes& build_id,
                                                         bool wants_debug_file) {
  if (build_id.size() < 2) return nullptr;
  const std::string text = build_id_text(build_id);
  for (const std::string& root : debug_roots()) {
    const std::string path = fmt::format("{}/.build-id/{}/{}{}", root, text.substr(0, 2),
                                         text.substr(2), wants_debug_file ? ".debug" : "");
    if (auto found = open_if_matching(path, build_id)) return found;
  }
  return nullptr;
}

std::unique_ptr<elf_image> file_finder::find_by_debug_link(const module_info& module,
                                                           const elf_image& binary) {
  GElf_Word checksum = 0;
  const char* name = dwelf_elf_gnu_debuglink(binary.handle(), &checksum);
  if (!name) return nullptr;

  const std::string beside = directory_of(binary.path());
  std::vector<std::string> directories = {beside, beside + "/.debug"};
  for (const std::string& root : debug_roots()) {
    directories.push_back(root);
    directories.push_back(root + directory_of(module.path));
  }
  for (const std::string& directory : directories) {
    const std::string path = directory + "/" + name;
    auto found = elf_image::open(path);
    if (!found || path == binary.path()) continue;
    if (module.build_id.empty() ? debug_link_checksum((*found)->contents()) == checksum
                                : (*found)->build_id() == module.build_id)
      return *std::move(found);
    warn(fmt::format("{} belongs to another build of {}, and is not used", path, module.name));
  }
  return nullptr;
}

std::unique_ptr<elf_image> file_finder::download(const bytes& build_id, bool wants_debug_file) {
  if (!options_.use_debuginfod || build_id.empty()) return nullptr;
  const result<std::string> path = fetch_from_debuginfod(build_id, wants_debug_file);
  if (path) return open_if_matching(*path, build_id);
  if (path.error().code != error_code::not_found) warn(path.error().text());
  return nullptr;
}

}  // namespace bts
