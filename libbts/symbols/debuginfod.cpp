// SPDX-License-Identifier: MIT
// The client is loaded on demand, as libdw does it: linking it would put libcurl and its two dozen
// libraries into the start of every run.
#include "symbols/debuginfod.hpp"

#include <dlfcn.h>

#include <cstdlib>
#include <memory>

#include "support/errors.hpp"
#include "support/unique_fd.hpp"

namespace bts {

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

}  // namespace bts
