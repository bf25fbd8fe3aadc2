// SPDX-License-Identifier: MIT
#include "live_inferior.hpp"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "support/errors.hpp"
#include "support/proc_files.hpp"

namespace bts::gdb {
namespace {

// Whole pages, a power of two of them, as GDB gets from a processor; but no more than the ring.
std::uint64_t granted_size(std::uint64_t wanted, std::uint64_t ring_records) {
  constexpr std::uint64_t page = 4096;
  constexpr std::uint64_t largest = std::uint64_t{1} << 31;  // GDB keeps it in 32 bits.
  return std::min(std::bit_ceil(std::clamp(wanted, page, largest)),
                  ring_records * bytes_per_record);
}

// The text of a maps or smaps file, without the memory that `translate` has put into the process.
std::string without_code_cache(std::string_view maps) {
  std::string shown;
  for (bool hiding = false; !maps.empty();) {
    const std::string_view line = maps.substr(0, std::min(maps.find('\n'), maps.size() - 1) + 1);
    maps.remove_prefix(line.size());
    // In smaps, lines such as "Size: 4 kB" go on describing the mapping before them.
    if (!line.substr(0, line.find(' ')).ends_with(':'))
      hiding = line.ends_with(" /memfd:btstrace (deleted)\n");
    if (!hiding) shown += line;
  }
  return shown;
}

// From these files GDB lists mappings, and chooses what goes into a core file.
result<unique_fd> open_maps(const std::string& path) {
  const std::string shown = without_code_cache(BTS_TRY(read_whole_file(path)));
  unique_fd copy(memfd_create("maps", MFD_CLOEXEC));
  if (!copy || write(copy.get(), shown.data(), shown.size()) != std::ssize(shown))
    return errno_error("can't copy " + path);
  return copy;
}

// The root directory of a process in another mount namespace; otherwise nothing.
unique_fd foreign_root(pid_t pid) {
  const std::string theirs = read_link(proc_path(pid, "ns/mnt"));
  if (theirs.empty() || theirs == read_link("/proc/self/ns/mnt")) return {};
  return unique_fd(open(proc_path(pid, "root").c_str(), O_PATH | O_CLOEXEC));
}

thread_ref refer_to(const thread& which) {
  return {which.owner->pid, which.tid, which.is_zombie()};
}

}  // namespace

std::vector<thread_ref> live_inferior::threads(thread_pattern pattern) {
  std::vector<thread_ref> listed;
  for (const thread* each : target_.threads(pattern))
    if (each->owner->unannounced_parent == 0 && !each->is_zombie())
      listed.push_back({each->owner->pid, each->tid});
  return listed;
}

std::optional<thread_ref> live_inferior::find_thread(pid_t tid) {
  const thread* found = target_.find_thread(tid);
  return found != nullptr ? std::optional(refer_to(*found)) : std::nullopt;
}

std::string live_inferior::name_of_thread(pid_t tid) {
  return thread_name(tid);
}

const register_layout& live_inferior::layout(pid_t tid) {
  if (const auto file = load_registers(tid)) return file->layout();
  // It is running, as it is just after attaching in non-stop mode.
  return layout_of_registers(traced_thread(tid).is_32_bit, register_set::this_processor);
}

result<register_file> live_inferior::load_registers(pid_t tid) {
  return known(tid).load_registers();
}

result<void> live_inferior::store_registers(pid_t tid, const register_file& changed) {
  session& tracer = known(tid).tracer();
  if (const auto* general = changed.changed_general()) BTS_TRY(tracer.set_registers(tid, *general));
  if (const auto* state = changed.changed_vector_state())
    BTS_TRY(tracer.set_vector_state(tid, *state));
  return {};
}

result<siginfo_t> live_inferior::signal_info(pid_t tid) {
  return known(tid).tracer().get_signal_info(tid);
}

result<void> live_inferior::set_signal_info(pid_t tid, const siginfo_t& info) {
  return known(tid).tracer().set_signal_info(tid, info);
}

result<std::size_t> live_inferior::read_memory(pid_t tid, std::uint64_t address,
                                               std::span<std::uint8_t> out) {
  return known(tid).tracer().read_memory(tid, address, out);
}

result<void> live_inferior::write_memory(pid_t tid, std::uint64_t address,
                                         std::span<const std::uint8_t> data) {
  return known(tid).tracer().write_memory(tid, address, data);
}

result<std::string> live_inferior::auxiliary_vector(pid_t tid) {
  return read_whole_file(proc_path(tid, "auxv"));
}

result<std::string> live_inferior::program_path(pid_t tid) {
  return link_target(proc_path(tid, "exe"));
}

result<void> live_inferior::change_point(thread_pattern where, const request::change_point& point) {
  // A failure would keep GDB from resuming, and so from ever hearing of the end.
  if (control_.ended_unreported(where.pid)) return {};
  const thread& which = known(BTS_TRY(thread_in_process(where)).tid);
  return which.owner->breakpoints->change(which.tracer(), which.tid, point);
}

result<void> live_inferior::catch_calls(thread_pattern where, const request::catch_calls& wanted) {
  if (control_.ended_unreported(where.pid)) return {};
  const thread& which = known(BTS_TRY(thread_in_process(where)).tid);
  if (!wanted.on) return which.tracer().catch_system_calls(which.tid, nullptr);
  return which.tracer().catch_system_calls(which.tid, [numbers = wanted.numbers](int number) {
    return numbers.empty() || std::ranges::count(numbers, number) != 0;
  });
}

std::string_view live_inferior::learn_symbol(pid_t tid, const request::symbol& answer) {
  return known(tid).owner->storage.learn(answer);
}

result<std::uint64_t> live_inferior::thread_local_address(pid_t tid, std::uint64_t link_map,
                                                          std::uint64_t offset) {
  const process& owner = *known(tid).owner;
  return owner.storage.address_of(*this, {owner.pid, tid}, link_map, offset);
}

const trace& live_inferior::trace_of(pid_t tid) {
  return known(tid).tracer();
}

thread_info live_inferior::traced_thread(pid_t tid) {
  return known(tid).tracer().find_thread(tid).value_or(thread_info{});
}

recording* live_inferior::find_recording(pid_t tid) {
  auto& record = known(tid).recorded;
  return record ? &*record : nullptr;
}

void live_inferior::start_recording(pid_t tid, std::uint64_t buffer_size) {
  thread& which = known(tid);
  const std::uint64_t size = granted_size(buffer_size, control_.ring_records());
  which.recorded = std::exchange(which.record_from_start, false)
                       ? recording::from_thread_start(which.tracer(), which.id, size)
                       : recording::from_now(which.tracer(), which.id, size, which.pc());
}

void live_inferior::stop_recording(pid_t tid) {
  known(tid).recorded.reset();
}

result<unique_fd> live_inferior::open_file(pid_t viewer, const std::string& path) {
  // GDB names processes by their ids in our namespace, so /proc is always ours.
  const bool is_in_proc = path.starts_with("/proc/");
  if (is_in_proc && (path.ends_with("/maps") || path.ends_with("/smaps"))) return open_maps(path);
  const unique_fd root = is_in_proc || viewer == 0 ? unique_fd() : foreign_root(viewer);
  // Neither a FIFO nor a terminal may hold the stub up.
  constexpr int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;
  const open_how how{.flags = flags, .resolve = RESOLVE_IN_ROOT};
  unique_fd file(
      root ? static_cast<int>(syscall(SYS_openat2, root.get(), path.c_str(), &how, sizeof how))
           : open(path.c_str(), flags));
  if (!file) return errno_error("can't open " + path);
  return file;
}

result<std::string> live_inferior::link_target(const std::string& path) {
  std::string target = read_link(path);
  if (target.empty()) return errno_error("can't read the link " + path);
  return target;
}

}  // namespace bts::gdb
