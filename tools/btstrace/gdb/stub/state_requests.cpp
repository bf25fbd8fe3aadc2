// SPDX-License-Identifier: MIT
#include "state_requests.hpp"

#include <algorithm>

#include <bts/escape.hpp>

#include "gdb/protocol/wire.hpp"
#include "messages.hpp"

namespace bts::gdb {
namespace {

// How many registers 'g' and 'G' cover. GDB gets the general ones alone, and asks for the others
// singly. So it reads the program counter without keeping anything else, and a stop costs no copy
// of the vector state. LLDB uses these packets only to save and restore a thread around a call.
std::size_t registers_at_once(const register_layout& layout, const conversation& shared) {
  return shared.is_lldb ? layout.slots.size() : layout.pc_number;
}

result<void> write_first_registers(register_file& file, std::size_t count,
                                   std::string_view values) {
  const auto slots = std::span(file.layout().slots).first(count);
  std::size_t size = 0;
  for (const auto& slot : slots) size += slot.size;
  if (values.size() != size)
    return error{error_code::invalid_argument, fmt::format("the registers have {} bytes", size)};
  for (std::size_t number = 0; number < count; ++number) {
    BTS_TRY(file.write(number, values.substr(0, slots[number].size)));
    values.remove_prefix(slots[number].size);
  }
  return {};
}

// The protocol writes "xx" for each byte of a value that is not known.
result<std::string> register_text(register_file& file, std::uint64_t number) {
  const auto value = BTS_TRY(file.read(number));
  return value ? to_hex(*value) : std::string(2 * file.layout().slots[number].size, 'x');
}

std::string architecture_fields(const register_layout& layout) {
  return fmt::format("triple:{};ostype:linux;endian:little;ptrsize:{};", to_hex(layout.triple),
                     layout.slots[layout.pc_number].size);
}

}  // namespace

reply state_requests::serve(const request::host_info&) {
  shared_.is_lldb = true;
  return architecture_fields(layout_of_registers(false, register_set::baseline));
}

reply state_requests::serve(const request::process_info&) {
  const thread_ref which = BTS_TRY(target_.thread_in_process(shared_.selected));
  return fmt::format("pid:{:x};", which.pid) + architecture_fields(target_.layout(which.tid));
}

// For debuggers that can't read the list as XML.
reply state_requests::serve(const request::list_threads& asked) {
  constexpr std::size_t bytes_at_once = 4096;
  if (asked.from_start) {
    const auto all = target_.threads({});
    unlisted_.assign(all.begin(), all.end());
  }
  std::string ids;
  for (; !unlisted_.empty() && ids.size() < bytes_at_once; unlisted_.pop_front())
    ids += (ids.empty() ? 'm' : ',') + shared_.id_of(unlisted_.front().pid, unlisted_.front().tid);
  return ids.empty() ? "l" : ids;
}

reply state_requests::serve(const request::thread_description& asked) {
  const auto which = target_.named_thread(asked.thread);
  return which ? to_hex(printable(target_.name_of_thread(which->tid))) : "";
}

reply state_requests::serve(const request::current_thread&) {
  const thread_ref which = BTS_TRY(target_.thread_in_process(shared_.selected));
  return "QC" + shared_.id_of(which.pid, which.tid);
}

reply state_requests::serve(const request::thread_alive& asked) {
  if (target_.threads(asked.thread).empty()) return error{error_code::not_found, "no such thread"};
  return "OK";
}

// In non-stop mode, GDB 13 reads the program counter of a new thread that it starts to record
// although the thread runs, and gives up recording it if that fails. Where it last branched to
// will do: GDB's first read of the trace replaces that instruction, and each stop the register.
std::optional<register_file> state_requests::registers_of_running_thread(pid_t tid) {
  if (target_.find_recording(tid) == nullptr) return std::nullopt;
  const history records = target_.trace_of(tid).records(target_.traced_thread(tid).id);
  const auto newest = std::ranges::find_if(records, &record::is_branch);
  return register_file::of_position(target_.layout(tid),
                                    newest == records.end() ? 0 : (*newest).to());
}

reply state_requests::serve(const request::read_registers& asked) {
  const pid_t tid = BTS_TRY(shared_.selected_thread());
  auto loaded = target_.load_registers(tid);
  if (!loaded && asked.number == target_.layout(tid).pc_number)
    if (auto stand_in = registers_of_running_thread(tid)) loaded = *std::move(stand_in);
  register_file file = BTS_TRY(std::move(loaded));
  if (asked.number) return BTS_TRY(register_text(file, *asked.number));
  std::string values;
  for (std::size_t number = 0; number < registers_at_once(file.layout(), shared_); ++number)
    values += BTS_TRY(register_text(file, number));
  shared_.knows_general_registers = true;
  return values;
}

reply state_requests::serve(const request::write_registers& asked) {
  const pid_t tid = BTS_TRY(shared_.selected_thread());
  register_file file = BTS_TRY(target_.load_registers(tid));
  BTS_TRY(asked.number ? file.write(*asked.number, asked.value)
                       : write_first_registers(file, registers_at_once(file.layout(), shared_),
                                               asked.value));
  BTS_TRY(target_.store_registers(tid, file));
  return "OK";
}

reply state_requests::serve(const request::read_memory& asked) {
  const pid_t tid = BTS_TRY(shared_.thread_of_selected_process());
  std::string data(std::min<std::uint64_t>(asked.size, max_packet_size / 2), '\0');
  data.resize(BTS_TRY(target_.read_memory(
      tid, asked.address, {reinterpret_cast<std::uint8_t*>(data.data()), data.size()})));
  return to_hex(data);
}

reply state_requests::serve(const request::write_memory& asked) {
  const pid_t tid = BTS_TRY(shared_.thread_of_selected_process());
  const std::span data(reinterpret_cast<const std::uint8_t*>(asked.data.data()), asked.data.size());
  if (!data.empty()) BTS_TRY(target_.write_memory(tid, asked.address, data));
  return "OK";
}

reply state_requests::serve(const request::change_point& asked) {
  // The processor can't watch for reads alone. GDB then watches for any access, and compares.
  if (asked.type == point_type::read_watch) return "";
  BTS_TRY(target_.change_point(shared_.selected, asked));
  if (asked.type == point_type::write_watch || asked.type == point_type::access_watch)
    note_watchpoint(asked);
  return "OK";
}

reply state_requests::serve(const request::catch_calls& asked) {
  const result<void> outcome = target_.catch_calls(shared_.selected, asked);
  if (outcome) return "OK";
  tool::warn(outcome.error().text());  // GDB shows no reason.
  return outcome.error();
}

// GDB replays the history without a word to the stub, and passes over a watchpoint there in
// silence. All that we see of it is a watchpoint that is inserted and removed with no thread having
// run.
void state_requests::note_watchpoint(const request::change_point& point) {
  if (point.insert) {
    // In non-stop mode, other threads may be running already.
    shared_.has_run_since_watching = target_.control().policy().non_stop;
    return;
  }
  const auto tid = shared_.thread_of_selected_process();
  if (shared_.has_run_since_watching || !tid || target_.find_recording(*tid) == nullptr) return;
  if (unwatchable_.insert(point.address).second)
    tool::say(
        fmt::format("the watchpoint on {:#x} can't trigger in the history, which holds no data; "
                    "go back to a breakpoint instead",
                    point.address));
}

reply state_requests::serve(const request::symbol& asked) {
  const auto tid = shared_.thread_of_selected_process();
  const std::string_view next = tid ? target_.learn_symbol(*tid, asked) : "";
  return next.empty() ? "OK" : "qSymbol:" + to_hex(next);
}

reply state_requests::serve(const request::tls_address& asked) {
  const pid_t tid = BTS_TRY(target_.named_thread(asked.thread)).tid;
  return fmt::format("{:x}",
                     BTS_TRY(target_.thread_local_address(tid, asked.link_map, asked.offset)));
}

}  // namespace bts::gdb
