// SPDX-License-Identifier: MIT
// The objects that GDB transfers in pieces, with qXfer.
#include <algorithm>
#include <cstring>

#include <fmt/core.h>

#include "gdb/protocol/encoding.hpp"
#include "gdb/protocol/framing.hpp"
#include "gdb/target/proc_files.hpp"
#include "gdb/target/register_file.hpp"
#include "stub.hpp"

namespace bts::gdb {
namespace {

// A 32-bit program's has another layout.
result<siginfo_t> signal_info_of(const thread& which) {
  if (BTS_TRY(register_file::load(which.tracer(), which.tid)).is_32_bit())
    return error{error_code::unsupported, "no signal information for a 32-bit program"};
  return which.tracer().get_signal_info(which.tid);
}

std::string current_name(pid_t tid) {
  const auto line = read_whole_file(proc_path(tid, "comm"));
  return line ? line->substr(0, line->size() - 1) : "";
}

}  // namespace

stub::reply stub::serve(const request::read_object& asked) {
  using object_reader = result<std::string> (stub::*)(const std::string&);
  static constexpr std::pair<std::string_view, object_reader> readers[] = {
      {"features", &stub::read_features},
      {"threads", &stub::read_threads},
      {"auxv", &stub::read_auxiliary_vector},
      {"exec-file", &stub::read_executable_name},
      {"siginfo", &stub::read_signal_info},
      {"btrace", &stub::read_branch_trace},
      {"btrace-conf", &stub::read_branch_trace_settings}};
  const auto* reader =
      std::ranges::find_if(readers, [&](const auto& entry) { return entry.first == asked.object; });
  if (reader == std::end(readers)) return "";

  // GDB also reads single fields of the signal information, which is small enough for one piece.
  const std::string name = asked.object + ':' + asked.annex;
  if (asked.offset == 0 || name != object_name_ || asked.object == "siginfo") {
    object_ = BTS_TRY((this->*reader->second)(asked.annex));
    object_name_ = name;
  }
  const auto rest = std::string_view(object_).substr(std::min(asked.offset, object_.size()));
  // Escaping may double the size.
  const auto piece = rest.substr(0, std::min(asked.size, max_packet_size / 2 - 1));
  return (piece.size() == rest.size() ? 'l' : 'm') + escape(piece);
}

result<std::string> stub::read_features(const std::string& annex) {
  if (annex != "target.xml") return error{error_code::not_found, "no such description"};
  // With no process there is no description, which leaves GDB free to load any program.
  const thread& which = *BTS_TRY(thread_of_selected_process());
  session& tracer = which.tracer();
  if (const auto file = register_file::load(tracer, which.tid)) return file->layout().description;
  // It is running, as it is just after attaching in non-stop mode.
  const auto info = tracer.find_thread(which.tid);
  return layout_of_registers(info && info->is_32_bit).description;
}

result<std::string> stub::read_threads(const std::string& /*annex*/) {
  std::string xml = "<threads>";
  for (const thread* each : target_.threads()) {
    if (each->owner->unannounced_parent != 0 || each->is_zombie()) continue;
    xml += fmt::format(R"(<thread id="{}" name="{}"/>)", name_of(each->owner->pid, each->tid),
                       escape_xml(current_name(each->tid)));
  }
  return xml + "</threads>";
}

result<std::string> stub::read_auxiliary_vector(const std::string& /*annex*/) {
  return read_whole_file(proc_path(BTS_TRY(thread_of_selected_process())->tid, "auxv"));
}

result<std::string> stub::read_executable_name(const std::string& annex) {
  const auto pid =
      BTS_TRY(named_or_selected(static_cast<pid_t>(parse_hex_number(annex).value_or(0))));
  const thread* which = target_.find_thread(thread_pattern{.pid = pid});
  if (which == nullptr) return error{error_code::not_found, "no such process"};
  return read_link(proc_path(which->tid, "exe"));
}

result<std::string> stub::read_signal_info(const std::string& /*annex*/) {
  const thread& which = *BTS_TRY(selected_thread());
  const siginfo_t info = BTS_TRY(signal_info_of(which));
  return std::string(reinterpret_cast<const char*>(&info), sizeof info);
}

stub::reply stub::serve(const request::write_signal_info& asked) {
  const thread& which = *BTS_TRY(selected_thread());
  siginfo_t info = BTS_TRY(signal_info_of(which));
  if (asked.offset > sizeof info || asked.data.size() > sizeof info - asked.offset)
    return error{error_code::invalid_argument, "beyond the end of the signal information"};
  std::memcpy(reinterpret_cast<char*>(&info) + asked.offset, asked.data.data(), asked.data.size());
  BTS_TRY(which.tracer().set_signal_info(which.tid, info));
  return fmt::format("{:x}", asked.data.size());
}

}  // namespace bts::gdb
