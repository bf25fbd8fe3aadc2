// SPDX-License-Identifier: MIT
#include "private_directory.hpp"

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "support/errors.hpp"

namespace bts::gdb {

result<private_directory> private_directory::create() {
  const char* temporary = std::getenv("TMPDIR");
  const std::string parent = temporary != nullptr && *temporary == '/' ? temporary : "/tmp";
  std::string pattern = parent + "/btstrace.XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) return errno_error("create a directory in " + parent);
  return private_directory(std::move(pattern));
}

private_directory::~private_directory() {
  std::error_code ignored;
  if (!path_.empty()) std::filesystem::remove_all(path_, ignored);
}

std::string private_directory::path_of(std::string_view name) const {
  return path_ + '/' + std::string(name);
}

result<std::string> private_directory::add_link(std::string_view name,
                                                const std::string& target) const {
  const std::filesystem::path path = path_of(name);
  std::error_code failure;
  std::filesystem::create_directories(path.parent_path(), failure);
  std::filesystem::create_symlink(std::filesystem::absolute(target, failure), path, failure);
  if (failure && failure != std::errc::file_exists)
    return errno_error("create " + path.string(), failure.value());
  return path.string();
}

result<std::string> private_directory::add_file(std::string_view name,
                                                std::string_view contents) const {
  const std::filesystem::path path = path_of(name);
  std::error_code shows_when_writing;
  std::filesystem::create_directories(path.parent_path(), shows_when_writing);
  std::ofstream file(path, std::ios::binary);
  if (!(file << contents << std::flush)) return errno_error("write " + path.string());
  return path.string();
}

}  // namespace bts::gdb
