// SPDX-License-Identifier: MIT
#include "symbols/file_finder.hpp"

#include <dlfcn.h>
#include <zlib.h>

#include <algorithm>
#include <cstdlib>

#include <elfutils/libdwelf.h>
#include <fmt/format.h>

#include "maps/elf_identity.hpp"
#include "support/errors.hpp"
#include "support/unique_fd.hpp"

namespace bts {
namespace {

std::string build_id_text(const bytes& build_id) {
  return build_id.empty() ? "none" : fmt::format("{:02x}", fmt::join(build_id, ""));
}

std::string directory_of(const std::string& path) {
  const std::size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, slash);
}

std::string file_name_of(const std::string& path) {
  return path.substr(path.rfind('/') + 1);
}

// The path of a file that may since have been deleted.
std::string former_path(const std::string& path) {
  constexpr std::string_view deleted = " (deleted)";
  return path.ends_with(deleted) ? path.substr(0, path.size() - deleted.size()) : path;
}

std::unique_ptr<elf_image> open_if_matching(const std::string& path, const bytes& build_id) {
  auto image = elf_image::open(path);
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
  const auto identity =
      identify_whole_elf(read, file_position{mapping.file_offset - mapping.image_offset});
  return identity && identity->code_checksum == mapping.code_checksum;
}

// The recorder sees only a build id that a segment of notes holds, and Go's linker puts it in none.
bool is_build_of(const code_mapping& mapping, const elf_image& image) {
  if (mapping.code_checksum != 0) return has_checksum_of(mapping, image);
  return image.build_id() == mapping.build_id;
}

// The path of a cached copy of a debug file or binary; not_found if no server has it. The client is
// loaded on demand, as libdw does it: linking it would put libcurl and its two dozen libraries into
// the start of every run.
result<std::string> fetch_from_debuginfod(const bytes& build_id, bool wants_debug_file) {
  const char* servers = std::getenv("DEBUGINFOD_URLS");
  if (!servers || !*servers)
    return make_error(error_code::invalid_argument, "no debuginfod server is named",
                      "set DEBUGINFOD_URLS");

  static void* const library = dlopen("libdebuginfod.so.1", RTLD_NOW | RTLD_LOCAL);
  const auto load = [](const char* name) { return library ? dlsym(library, name) : nullptr; };
  const auto begin = reinterpret_cast<void* (*)()>(load("debuginfod_begin"));
  const auto end = reinterpret_cast<void (*)(void*)>(load("debuginfod_end"));
  const auto find = reinterpret_cast<int (*)(void*, const unsigned char*, int, char**)>(
      load(wants_debug_file ? "debuginfod_find_debuginfo" : "debuginfod_find_executable"));
  if (!begin || !end || !find)
    return make_error(error_code::unsupported, "cannot load libdebuginfod.so.1",
                      "install libdebuginfod1");

  const std::unique_ptr<void, void (*)(void*)> client(begin(), end);
  if (!client) return make_error(error_code::system, "cannot start the debuginfod client");
  char* path = nullptr;
  const unique_fd file(
      find(client.get(), build_id.data(), static_cast<int>(build_id.size()), &path));
  if (file.get() == -ENOENT) return make_error(error_code::not_found, "no server has the file");
  if (!file) return errno_error(std::string("cannot fetch from ") + servers, -file.get());
  const std::unique_ptr<char, void (*)(void*)> owned_path(path, std::free);
  return std::string(path);
}

}  // namespace

std::string binary_key(const code_mapping& mapping) {
  return fmt::format("binary {} {:x} {:x} {}", build_id_text(mapping.build_id),
                     mapping.code_checksum, mapping.image_offset, mapping.path);
}

const elf_image* file_finder::find(const std::string& key, const std::string& path,
                                   const file_search& search) {
  if (const auto known = found_.find(key); known != found_.end()) return known->second.image.get();
  std::optional<bytes> packed = packed_ ? packed_(key) : std::nullopt;
  const bool is_packed = packed.has_value();
  std::unique_ptr<elf_image> image =
      packed ? elf_image::from_bytes(*std::move(packed), options_.sysroot + path) : search();
  if (!image) return nullptr;
  return (found_[key] = {std::move(image), is_packed}).image.get();
}

void file_finder::warn(std::string text) {
  if (std::ranges::find(warnings_, text) == warnings_.end()) warnings_.push_back(std::move(text));
}

std::vector<std::string> file_finder::debug_roots() const {
  std::vector<std::string> roots = options_.debug_directories;
  if (!options_.sysroot.empty()) roots.push_back(options_.sysroot + "/usr/lib/debug");
  roots.emplace_back("/usr/lib/debug");
  return roots;
}

const elf_image* file_finder::find_binary(const code_mapping& mapping) {
  return find(binary_key(mapping), mapping.path, [&] { return search_binary(mapping); });
}

std::unique_ptr<elf_image> file_finder::search_binary(const code_mapping& mapping) {
  const std::string path = mapping.has_file ? mapping.path : former_path(mapping.path);
  if (!mapping.has_file && (!has_identity(mapping) || !path.starts_with('/'))) return nullptr;

  auto named = elf_image::open(options_.sysroot + path, mapping.image_offset);
  if (named && is_build_of(mapping, **named)) return *std::move(named);

  if (has_identity(mapping)) {
    std::vector<std::string> copies = options_.binaries;
    for (const std::string& directory : options_.debug_directories)
      copies.push_back(directory + "/" + file_name_of(path));
    for (const std::string& copy : copies) {
      auto found = elf_image::open(copy, mapping.image_offset);
      if (found && is_build_of(mapping, **found)) return *std::move(found);
    }
    if (auto found = search_by_build_id(mapping.build_id, false)) return found;
    if (auto found = download(mapping.build_id, false)) return found;
  }
  if (!mapping.has_file) return nullptr;
  if (named && (mapping.code_checksum != 0 || (*named)->build_id() == mapping.build_id))
    warn((*named)->path() + " has changed since it was traced (its code differs), and is not used");
  else if (named)
    warn(fmt::format("{} has changed since it was traced (build id {}, was {}), and is not used",
                     (*named)->path(), build_id_text((*named)->build_id()),
                     build_id_text(mapping.build_id)));
  else
    warn(named.error().message);
  return nullptr;
}

const elf_image* file_finder::find_debug_file(const code_mapping& mapping,
                                              const module_info& module, const elf_image* binary) {
  // The vDSO's build id is in the module alone.
  const std::string identity =
      module.build_id.empty() ? binary_key(mapping) : build_id_text(module.build_id);
  return find("debug " + identity, module.path + ".debug", [&] {
    if (auto found = search_by_build_id(module.build_id, true)) return found;
    if (auto found = binary ? search_by_debug_link(module, *binary) : nullptr) return found;
    return download(module.build_id, true);
  });
}

const elf_image* file_finder::find_supplement(const elf_image& debug_file, const std::string& name,
                                              const bytes& build_id) {
  return find("debug " + build_id_text(build_id), name, [&] {
    const std::string path = name.starts_with('/') ? options_.sysroot + name
                                                   : directory_of(debug_file.path()) + "/" + name;
    if (auto found = open_if_matching(path, build_id)) return found;
    if (auto found = search_by_build_id(build_id, true)) return found;
    return download(build_id, true);
  });
}

const elf_image* file_finder::find_split_unit(const module_info& module, const std::string& path,
                                              std::uint64_t id, const file_test& has_unit) {
  const std::string package_path = former_path(module.path) + ".dwp";
  const elf_image* package =
      find(fmt::format("package {} {}", build_id_text(module.build_id), module.path), package_path,
           [&] { return search_near(module, package_path, has_unit); });
  if (package && has_unit(*package)) return package;
  return find(fmt::format("split {:016x}", id), path,
              [&] { return search_near(module, path, has_unit); });
}

// At its own path, beside the module, and in the directories that the user named.
std::unique_ptr<elf_image> file_finder::search_near(const module_info& module,
                                                    const std::string& path,
                                                    const file_test& fits) const {
  const std::string beside = options_.sysroot + directory_of(module.path) + "/";
  std::vector<std::string> candidates = {(path.starts_with('/') ? options_.sysroot : beside) + path,
                                         beside + file_name_of(path)};
  for (const std::string& directory : options_.debug_directories)
    candidates.push_back(directory + "/" + file_name_of(path));
  for (const std::string& candidate : candidates)
    if (auto found = elf_image::open(candidate); found && fits(**found)) return *std::move(found);
  return nullptr;
}

std::unique_ptr<elf_image> file_finder::search_by_build_id(const bytes& build_id,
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

std::unique_ptr<elf_image> file_finder::search_by_debug_link(const module_info& module,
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
