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

result<void> write_all_registers(register_file& file, std::string_view values) {
  const auto& slots = file.layout().slots;
  std::size_t total = 0;
  for (const register_slot& slot : slots) total += slot.size;
  if (values.size() != total)
    return error{error_code::invalid_argument, fmt::format("the registers have {} bytes", total)};
  for (std::size_t number = 0; number < slots.size(); ++number) {
    BTS_TRY(file.write(number, values.substr(0, slots[number].size)));
    values.remove_prefix(slots[number].size);
  }
  return {};
}

}  // namespace

stub::reply stub::serve(const request::read_registers& asked) {
  const thread& which = *BTS_TRY(selected_thread());
  register_file file = BTS_TRY(register_file::load(which.tracer(), which.tid));
  if (asked.number) return to_hex(BTS_TRY(file.read(*asked.number)));
  std::string text;
  for (std::size_t number = 0; const register_slot& slot : file.layout().slots) {
    const auto value = file.read(number++);
    text += value ? to_hex(*value) : std::string(slot.size * 2, 'x');  // Unavailable.
  }
  return text;
}

stub::reply stub::serve(const request::write_registers& asked) {
  const thread& which = *BTS_TRY(selected_thread());
  register_file file = BTS_TRY(register_file::load(which.tracer(), which.tid));
  BTS_TRY(asked.number ? file.write(*asked.number, asked.value)
                       : write_all_registers(file, asked.value));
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
