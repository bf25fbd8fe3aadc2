// SPDX-License-Identifier: MIT
#include "object_requests.hpp"

#include <algorithm>
#include <cstring>

#include "gdb/protocol/wire.hpp"
#include "system_listings.hpp"

namespace bts::gdb {
namespace {

result<std::vector<block>> read_blocks(recording& record, std::string_view part, std::uint64_t pc) {
  if (part == "all") return record.read_all(pc);
  if (part == "new") return record.read_new(pc);
  if (part == "delta") return record.read_delta(pc);
  return error{error_code::invalid_argument, "expected 'all', 'new' or 'delta'"};
}

}  // namespace

reply object_requests::serve(const request::read_object& asked) {
  using object_reader = result<std::string> (object_requests::*)(const std::string&);
  static constexpr std::pair<std::string_view, object_reader> readers[] = {
      {"features", &object_requests::read_features},
      {"threads", &object_requests::read_threads},
      {"auxv", &object_requests::read_auxiliary_vector},
      {"exec-file", &object_requests::read_program_path},
      {"libraries-svr4", &object_requests::read_libraries},
      {"osdata", &object_requests::read_system_listing},
      {"siginfo", &object_requests::read_signal_info},
      {"btrace", &object_requests::read_branch_trace},
      {"btrace-conf", &object_requests::read_branch_trace_settings}};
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

result<std::string> object_requests::read_features(const std::string& annex) {
  if (annex != "target.xml") return error{error_code::not_found, "no such description"};
  // With no process there is no description, which leaves GDB free to load any program.
  const pid_t tid = BTS_TRY(shared_.thread_of_selected_process());
  return target_.layout(tid).description;
}

result<std::string> object_requests::read_threads(const std::string& /*annex*/) {
  std::string xml = "<threads>";
  for (const thread_ref& each : target_.threads({}))
    xml += fmt::format(R"(<thread id="{}" name="{}"/>)", shared_.id_of(each.pid, each.tid),
                       escape_xml(target_.name_of_thread(each.tid)));
  return xml + "</threads>";
}

result<std::string> object_requests::read_auxiliary_vector(const std::string& /*annex*/) {
  return target_.auxiliary_vector(BTS_TRY(shared_.thread_of_selected_process()));
}

result<std::string> object_requests::read_program_path(const std::string& annex) {
  const auto pid =
      BTS_TRY(shared_.process_or_selected(static_cast<pid_t>(parse_hex_number(annex).value_or(0))));
  return target_.program_path(BTS_TRY(target_.thread_in_process({.pid = pid})).tid);
}

result<std::string> object_requests::read_libraries(const std::string& /*annex*/) {
  const auto* libraries = target_.libraries();
  if (libraries == nullptr)
    return error{error_code::unsupported, "the libraries are listed in memory"};
  std::string xml = R"(<library-list-svr4 version="1.0">)";
  for (const shared_library& each : *libraries)
    xml += fmt::format(R"(<library name="{}" lm="{:#x}" l_addr="{:#x}" l_ld="{:#x}" lmid="0x0"/>)",
                       escape_xml(each.path), each.link_map, each.load_bias, each.dynamic_section);
  return xml + "</library-list-svr4>";
}

result<std::string> object_requests::read_system_listing(const std::string& annex) {
  return system_listing(annex);
}

result<siginfo_t> object_requests::signal_info_of(pid_t tid) {
  // A 32-bit program expects another layout than the one that a 64-bit tracer is given.
  if (target_.layout(tid).is_32_bit)
    return error{error_code::unsupported, "no signal information for a 32-bit program"};
  return target_.signal_info(tid);
}

result<std::string> object_requests::read_signal_info(const std::string& /*annex*/) {
  const pid_t tid = BTS_TRY(shared_.selected_thread());
  const siginfo_t info = BTS_TRY(signal_info_of(tid));
  return std::string(reinterpret_cast<const char*>(&info), sizeof info);
}

reply object_requests::serve(const request::write_signal_info& asked) {
  const pid_t tid = BTS_TRY(shared_.selected_thread());
  siginfo_t info = BTS_TRY(signal_info_of(tid));
  if (asked.offset > sizeof info || asked.data.size() > sizeof info - asked.offset)
    return error{error_code::invalid_argument, "beyond the end of the signal information"};
  std::memcpy(reinterpret_cast<char*>(&info) + asked.offset, asked.data.data(), asked.data.size());
  BTS_TRY(target_.set_signal_info(tid, info));
  return fmt::format("{:x}", asked.data.size());
}

reply object_requests::serve(const request::record& asked) {
  const pid_t tid = BTS_TRY(shared_.selected_thread());
  const bool is_recorded = target_.find_recording(tid) != nullptr;
  if (!asked.on && !is_recorded)
    return error{error_code::invalid_argument, "the thread is not recorded"};
  // A recording goes on through exec, which GDB does not expect if it has made a new inferior for
  // that.
  if (asked.on && !is_recorded) target_.start_recording(tid, trace_buffer_size_);
  if (!asked.on) target_.stop_recording(tid);
  return "OK";
}

reply object_requests::serve(const request::record_size& asked) {
  trace_buffer_size_ = asked.bytes;
  return "OK";
}

result<std::string> object_requests::read_branch_trace(const std::string& annex) {
  const pid_t tid = BTS_TRY(shared_.selected_thread());
  recording* record = target_.find_recording(tid);
  if (record == nullptr) return error{error_code::not_found, "the thread is not recorded"};
  const std::uint64_t pc = BTS_TRY(target_.load_registers(tid)).pc();
  const std::vector<block> blocks = BTS_TRY(read_blocks(*record, annex, pc));
  std::string xml = R"(<btrace version="1.0">)";
  for (const auto [begin, end] : blocks)
    xml += fmt::format(R"(<block begin="{:#x}" end="{:#x}"/>)", begin, end);
  return xml + "</btrace>";
}

result<std::string> object_requests::read_branch_trace_settings(const std::string& /*annex*/) {
  const pid_t tid = BTS_TRY(shared_.selected_thread());
  const recording* record = target_.find_recording(tid);
  return fmt::format(
      R"(<btrace-conf version="1.0">{}</btrace-conf>)",
      record != nullptr ? fmt::format(R"(<bts size="{:#x}"/>)", record->buffer_size()) : "");
}

}  // namespace bts::gdb
