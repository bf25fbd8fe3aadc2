// SPDX-License-Identifier: MIT
// Registers, memory, breakpoints and thread-local variables.
#include <algorithm>

#include <fmt/core.h>

#include "gdb/protocol/encoding.hpp"
#include "gdb/protocol/framing.hpp"
#include "gdb/target/register_file.hpp"
#include "stub.hpp"

namespace bts::gdb {
namespace {

result<void> write_general_registers(register_file& file, std::string_view values) {
  const std::size_t count = file.layout().pc_number;
  const std::size_t size = file.layout().slots.front().size;
  if (values.size() != count * size)
    return error{error_code::invalid_argument,
                 fmt::format("the registers have {} bytes", count * size)};
  for (std::size_t number = 0; number < count; ++number)
    BTS_TRY(file.write(number, values.substr(number * size, size)));
  return {};
}

// In non-stop mode, GDB 13 reads the program counter of a new thread that it starts to record
// although the thread runs, and gives up recording it if that fails. Where it last branched to
// will do: GDB's first read of the trace replaces that instruction, and each stop the register.
std::optional<std::string> pc_of_running_thread(const thread& which, std::uint64_t number) {
  const auto info = which.tracer().find_thread(which.tid);
  if (!which.running || !which.record || !info) return std::nullopt;
  const register_layout& layout = layout_of_registers(info->is_32_bit);
  if (number != layout.pc_number) return std::nullopt;
  const history records = which.tracer().records(which.id);
  const auto newest = std::ranges::find_if(records, &record::is_branch);
  const std::uint64_t pc = newest == records.end() ? 0 : (*newest).to();
  return std::string(reinterpret_cast<const char*>(&pc), layout.slots[number].size);
}

}  // namespace

// 'g' covers the general registers alone, and GDB asks for the others singly. So it reads the
// program counter without keeping anything else, and a stop costs no copy of the vector state.
stub::reply stub::serve(const request::read_registers& asked) {
  const thread& which = *BTS_TRY(selected_thread());
  if (asked.number)
    if (const auto pc = pc_of_running_thread(which, *asked.number)) return to_hex(*pc);
  register_file file = BTS_TRY(register_file::load(which.tracer(), which.tid));
  if (asked.number) return to_hex(BTS_TRY(file.read(*asked.number)));
  std::string values;
  for (std::size_t number = 0; number < file.layout().pc_number; ++number)
    values += BTS_TRY(file.read(number));
  knows_general_registers_ = true;
  return to_hex(values);
}

stub::reply stub::serve(const request::write_registers& asked) {
  const thread& which = *BTS_TRY(selected_thread());
  register_file file = BTS_TRY(register_file::load(which.tracer(), which.tid));
  BTS_TRY(asked.number ? file.write(*asked.number, asked.value)
                       : write_general_registers(file, asked.value));
  BTS_TRY(file.store());
  return "OK";
}

stub::reply stub::serve(const request::read_memory& asked) {
  const thread& which = *BTS_TRY(thread_of_selected_process());
  std::string data(std::min<std::uint64_t>(asked.size, max_packet_size / 2), '\0');
  data.resize(BTS_TRY(which.tracer().read_memory(
      which.tid, asked.address, {reinterpret_cast<std::uint8_t*>(data.data()), data.size()})));
  return to_hex(data);
}

stub::reply stub::serve(const request::write_memory& asked) {
  const thread& which = *BTS_TRY(thread_of_selected_process());
  const std::span data(reinterpret_cast<const std::uint8_t*>(asked.data.data()), asked.data.size());
  if (!data.empty()) BTS_TRY(which.tracer().write_memory(which.tid, asked.address, data));
  return "OK";
}

stub::reply stub::serve(const request::change_point& asked) {
  // The processor can't watch for reads alone. GDB then watches for any access, and compares.
  if (asked.type == point_type::read_watch) return "";
  // A failure would keep GDB from resuming, and so from ever hearing of the end.
  if (control_.ended_unreported(selected_.pid)) return "OK";
  const thread& which = *BTS_TRY(thread_of_selected_process());
  BTS_TRY(which.owner->breakpoints->change(which.tracer(), which.tid, asked));
  return "OK";
}

stub::reply stub::serve(const request::symbol& asked) {
  const auto which = thread_of_selected_process();
  if (!which) return "OK";
  (*which)->owner->storage.learn(asked.name, asked.address);
  const std::string_view next = thread_storage::next_symbol(asked.name);
  return next.empty() ? "OK" : "qSymbol:" + to_hex(next);
}

stub::reply stub::serve(const request::tls_address& asked) {
  const thread* which = target_.find_thread(asked.thread);
  if (which == nullptr) return error{error_code::not_found, "no such thread"};
  const process& owner = *which->owner;
  return fmt::format("{:x}", BTS_TRY(owner.storage.address_of(*owner.tracer, owner.pid, which->tid,
                                                              asked.link_map, asked.offset)));
}

}  // namespace bts::gdb
