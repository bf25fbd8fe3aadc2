// SPDX-License-Identifier: MIT
#pragma once

#include <dirent.h>
#include <ftw.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <set>
#include <sstream>
#include <stdexcept>
#include <string>

namespace bts::test {

// A fresh folder that goes away with all that is in it.
class scratch_folder {
 public:
  scratch_folder() {
    if (!mkdtemp(path_.data())) throw std::runtime_error("cannot make a folder in /tmp");
  }
  scratch_folder(const scratch_folder&) = delete;
  ~scratch_folder() {
    const auto erase = [](const char* path, const struct stat*, int, FTW*) { return remove(path); };
    nftw(path_.c_str(), erase, 8, FTW_DEPTH | FTW_PHYS);
  }

  [[nodiscard]] const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

  [[nodiscard]] std::set<std::string> names() const {
    std::set<std::string> found;
    DIR* listing = opendir(path_.c_str());
    while (const dirent* entry = readdir(listing)) found.insert(entry->d_name);
    closedir(listing);
    found.erase(".");
    found.erase("..");
    return found;
  }

 private:
  std::string path_ = "/tmp/bts-test-XXXXXX";
};

inline std::string contents_of(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

// Writes a new file: some file systems flush one that is truncated and written again.
inline void put_contents(const std::string& path, const std::string& contents) {
  remove(path.c_str());
  std::ofstream(path) << contents;
}

}  // namespace bts::test
