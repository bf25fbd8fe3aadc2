// SPDX-License-Identifier: MIT
#include "thread_storage.hpp"

#include <algorithm>
#include <vector>

extern "C" {
#include <proc_service.h>
#include <thread_db.h>
}

// What libthread_db hands back to the callbacks below.
struct ps_prochandle {
  bts::gdb::inferior& target;
  pid_t pid;
  pid_t tid;
  const std::map<std::string, std::uint64_t, std::less<>>& symbols;
};

#pragma GCC visibility push(default)
extern "C" {

pid_t ps_getpid(ps_prochandle* process) {
  return process->pid;
}

ps_err_e ps_pglobal_lookup(ps_prochandle* process, const char* /*object*/, const char* name,
                           psaddr_t* address) {
  const auto found = process->symbols.find(name);
  if (found == process->symbols.end()) return PS_NOSYM;
  *address = reinterpret_cast<psaddr_t>(found->second);
  return PS_OK;
}

ps_err_e ps_pdread(ps_prochandle* process, psaddr_t address, void* out, size_t size) {
  const auto count = process->target.read_memory(
      process->tid, reinterpret_cast<std::uint64_t>(address), {static_cast<uint8_t*>(out), size});
  return count && *count == size ? PS_OK : PS_BADADDR;
}

ps_err_e ps_get_thread_area(ps_prochandle* process, lwpid_t tid, int /*segment*/, psaddr_t* base) {
  if (tid != process->tid) return PS_BADLID;
  const auto file = process->target.load_registers(tid);
  const auto pointer = file ? file->thread_pointer() : std::nullopt;
  if (!pointer) return PS_ERR;
  *base = reinterpret_cast<psaddr_t>(*pointer);
  return PS_OK;
}

// libthread_db links to these too, but does not call them to find a variable.
// clang-format off
ps_err_e ps_pdwrite(ps_prochandle*, psaddr_t, const void*, size_t) { return PS_ERR; }
ps_err_e ps_lgetregs(ps_prochandle*, lwpid_t, prgregset_t) { return PS_ERR; }
ps_err_e ps_lsetregs(ps_prochandle*, lwpid_t, const prgregset_t) { return PS_ERR; }
ps_err_e ps_lgetfpregs(ps_prochandle*, lwpid_t, prfpregset_t*) { return PS_ERR; }
ps_err_e ps_lsetfpregs(ps_prochandle*, lwpid_t, const prfpregset_t*) { return PS_ERR; }
// clang-format on
}
#pragma GCC visibility pop

namespace bts::gdb {
namespace {

// Sorted, without repeats.
const std::vector<std::string_view>& wanted_symbols() {
  static const auto names = [] {
    std::vector<std::string_view> list;
    for (const char** name = td_symbol_list(); *name != nullptr; ++name) list.emplace_back(*name);
    std::ranges::sort(list);
    list.erase(std::unique(list.begin(), list.end()), list.end());
    return list;
  }();
  return names;
}

td_err_e find_variable(ps_prochandle& process, std::uint64_t link_map, std::uint64_t offset,
                       std::uint64_t& found) {
  td_thragent_t* agent = nullptr;
  if (const td_err_e status = td_ta_new(&process, &agent); status != TD_OK) return status;
  td_thrhandle_t thread{};
  psaddr_t base = nullptr;
  td_err_e status = td_ta_map_lwp2thr(agent, process.tid, &thread);
  constexpr unsigned long main_module = 1;
  if (status == TD_OK)
    status = link_map == 0
                 ? td_thr_tlsbase(&thread, main_module, &base)
                 : td_thr_tls_get_addr(&thread, reinterpret_cast<psaddr_t>(link_map), 0, &base);
  td_ta_delete(agent);
  found = reinterpret_cast<std::uint64_t>(base) + offset;
  return status;
}

}  // namespace

std::string_view thread_storage::learn(const request::symbol& answer) {
  if (answer.address && std::ranges::binary_search(wanted_symbols(), answer.name))
    symbols_[answer.name] = *answer.address;
  else
    symbols_.erase(answer.name);
  const auto next = std::ranges::upper_bound(wanted_symbols(), answer.name);
  return next == wanted_symbols().end() ? "" : *next;
}

result<std::uint64_t> thread_storage::address_of(inferior& target, thread_ref which,
                                                 std::uint64_t link_map,
                                                 std::uint64_t offset) const {
  ps_prochandle process{target, which.pid, which.tid, symbols_};
  std::uint64_t address = 0;
  const td_err_e status = find_variable(process, link_map, offset, address);
  if (status == TD_OK) return address;
  if (status == TD_TLSDEFER)
    return error{error_code::not_found, "the thread has not used that module's variables yet"};
  return error{error_code::unsupported,
               "thread-local variables need a 64-bit program that runs on this machine's glibc"};
}

}  // namespace bts::gdb
