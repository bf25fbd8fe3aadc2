// SPDX-License-Identifier: MIT
#include "request.hpp"

#include <cctype>
#include <climits>

#include "wire.hpp"

namespace bts::gdb {
namespace {

// Reads the fields of one packet from left to right. The first fault is kept and ends the input, so
// a parser reads on with harmless values and checks once, at the end.
class field_reader {
 public:
  explicit field_reader(std::string_view text) : rest_(text) {}

  [[nodiscard]] bool at_end() const { return rest_.empty(); }
  // Empty if there was none.
  [[nodiscard]] const std::string& fault() const { return fault_; }
  void fail(std::string_view reason);

  // Consumes `text` if it comes next.
  bool skip(std::string_view text);
  // The same, but anything else is a fault. Returns the reader, for the field that follows.
  field_reader& after(std::string_view text);
  // Everything before the first of `delimiters`, or before the end.
  std::string_view until(std::string_view delimiters);

  std::uint64_t number();
  int small_number();  // One that fits an int.
  bool flag();
  thread_pattern thread();
  std::string hex_bytes();
  std::string hex_text();      // Bytes with no NUL among them.
  std::string binary_bytes();  // Up to the end.

 private:
  std::string_view hex_digits();
  int thread_part();

  std::string_view rest_;
  std::string fault_;
};

void field_reader::fail(std::string_view reason) {
  if (fault_.empty()) fault_ = reason;
  rest_ = {};
}

bool field_reader::skip(std::string_view text) {
  if (!rest_.starts_with(text)) return false;
  rest_.remove_prefix(text.size());
  return true;
}

field_reader& field_reader::after(std::string_view text) {
  if (!skip(text)) fail("expected '" + std::string(text) + "'");
  return *this;
}

std::string_view field_reader::until(std::string_view delimiters) {
  const auto field = rest_.substr(0, rest_.find_first_of(delimiters));
  rest_.remove_prefix(field.size());
  return field;
}

std::string_view field_reader::hex_digits() {
  const auto field = rest_.substr(0, rest_.find_first_not_of("0123456789abcdefABCDEF"));
  rest_.remove_prefix(field.size());
  return field;
}

std::uint64_t field_reader::number() {
  const auto value = parse_hex_number(hex_digits());
  if (!value) fail("expected a hexadecimal number of at most 64 bits");
  return value.value_or(0);
}

int field_reader::small_number() {
  const std::uint64_t value = number();
  if (value <= INT_MAX) return static_cast<int>(value);
  fail("a number is too large");
  return 0;
}

bool field_reader::flag() {
  const std::uint64_t value = number();
  if (value > 1) fail("expected 0 or 1");
  return value == 1;
}

int field_reader::thread_part() {
  return skip("-1") ? -1 : small_number();
}

thread_pattern field_reader::thread() {
  if (!skip("p")) return {.tid = thread_part()};
  const int pid = thread_part();
  return {pid, skip(".") ? thread_part() : -1};
}

std::string field_reader::hex_bytes() {
  auto data = from_hex(hex_digits());
  if (!data) fail("an odd number of hexadecimal digits");
  return std::move(data).value_or("");
}

std::string field_reader::hex_text() {
  std::string text = hex_bytes();
  if (text.find('\0') != std::string::npos) fail("a NUL within a string");
  return text;
}

std::string field_reader::binary_bytes() {
  auto data = unescape(until(""));
  if (!data) fail("binary data ends in an escape");
  return std::move(data).value_or("");
}

// The parsers read fields inside braced initialisers, which are evaluated from left to right.
using namespace request;
using reader = field_reader;

template <typename Request>
any bare(reader& /*in*/) {
  return Request{};
}

// A request whose one field follows `Separator`.
template <typename Request, char Separator, auto Field>
any single(reader& in) {
  constexpr char separator = Separator;
  return Request{(in.after({&separator, 1}).*Field)()};
}

template <typename Request>
any with_optional_pid(reader& in) {
  return Request{in.skip(";") || in.skip(":") ? in.small_number() : 0};
}

any parse_catch_calls(reader& in) {
  catch_calls parsed{in.after(":").flag(), {}};
  while (in.skip(";")) parsed.numbers.push_back(in.small_number());
  return parsed;
}

template <typename Request>
any signal_list(reader& in) {
  Request parsed;
  for (in.after(":"); !in.at_end(); in.skip(";")) parsed.signals.push_back(in.small_number());
  return parsed;
}

any parse_supported(reader& in) {
  supported parsed;
  while (in.skip(":") || in.skip(";")) parsed.features.emplace_back(in.until(";"));
  return parsed;
}

any parse_run(reader& in) {
  run parsed;
  do parsed.arguments.push_back(in.after(";").hex_text());
  while (!in.at_end());
  return parsed;
}

resume_action parse_action(reader& in) {
  using enum resume_action::type;
  if (in.skip("c")) return {run};
  if (in.skip("s")) return {step};
  if (in.skip("t")) return {stop};
  if (in.skip("C")) return {run, in.small_number()};
  if (in.skip("S")) return {step, in.small_number()};
  if (in.skip("r")) return {step, 0, in.number(), in.after(",").number()};
  in.fail("unknown action");
  return {};
}

any parse_resume(reader& in) {
  if (in.skip("?")) return resume_abilities{};
  resume parsed;
  do {
    parsed.actions.push_back(parse_action(in.after(";")));
    if (in.skip(":")) parsed.actions.back().threads = in.thread();
  } while (!in.at_end());
  return parsed;
}

template <resume_action::type Kind, bool WithSignal>
any parse_resume_selected(reader& in) {
  return resume_selected{{Kind, WithSignal ? in.small_number() : 0}};
}

template <auto Data>
any parse_write_memory(reader& in) {
  const std::uint64_t address = in.number();
  const std::uint64_t size = in.after(",").number();
  std::string data = (in.after(":").*Data)();
  if (data.size() != size) in.fail("the data is not of the stated length");
  return write_memory{address, std::move(data)};
}

template <bool Insert>
any parse_point(reader& in) {
  const std::uint64_t type = in.number();
  if (type > static_cast<std::uint64_t>(point_type::access_watch)) return unknown{};
  change_point parsed{Insert, static_cast<point_type>(type), in.after(",").number(),
                      in.after(",").number()};
  while (Insert && !in.at_end()) {
    in.skip(";");  // GDB writes one before the first condition only.
    const std::uint64_t size = in.after("X").number();
    parsed.conditions.push_back(in.after(",").hex_bytes());
    if (parsed.conditions.back().size() != size) in.fail("a condition is not of the stated length");
  }
  return parsed;
}

any parse_transfer(reader& in) {
  if (in.skip(":siginfo:write::"))
    return write_signal_info{in.number(), in.after(":").binary_bytes()};
  std::string object(in.after(":").until(":"));
  if (!in.skip(":read:")) return unknown{};
  return read_object{std::move(object), std::string(in.until(":")), in.after(":").number(),
                     in.after(",").number()};
}

any parse_symbol(reader& in) {
  symbol parsed;
  if (!in.after(":").skip(":")) {
    parsed.address = in.number();
    in.after(":");
  }
  parsed.name = in.hex_text();
  return parsed;
}

any parse_file(reader& in) {
  if (in.skip(":setfs:")) return file_system{in.small_number()};
  if (in.skip(":close:")) return file_close{in.small_number()};
  if (in.skip(":fstat:")) return file_status{in.small_number()};
  if (in.skip(":readlink:")) return file_read_link{in.hex_text()};
  if (in.skip(":pread:"))
    return file_read{in.small_number(), in.after(",").number(), in.after(",").number()};
  if (!in.skip(":open:")) return unknown{};
  file_open parsed{in.hex_text(), in.after(",").number()};
  in.after(",").number();  // The mode, which matters only to a new file.
  return parsed;
}

any parse_select_thread(reader& in) {
  const bool for_resuming = in.skip("c");
  if (!for_resuming) in.after("g");
  return select_thread{for_resuming, in.thread()};
}

any parse_read_memory(reader& in) {
  return read_memory{in.number(), in.after(",").number()};
}

any parse_write_register(reader& in) {
  return write_registers{in.number(), in.after("=").hex_bytes()};
}

any parse_tls_address(reader& in) {
  return tls_address{in.after(":").thread(), in.after(",").number(), in.after(",").number()};
}

struct syntax {
  std::string_view name;
  any (*parse)(reader&);
};

constexpr syntax packets[] = {
    {"!", bare<extended_mode>},
    {"?", bare<why_stopped>},
    {"c", parse_resume_selected<resume_action::type::run, false>},
    {"C", parse_resume_selected<resume_action::type::run, true>},
    {"s", parse_resume_selected<resume_action::type::step, false>},
    {"S", parse_resume_selected<resume_action::type::step, true>},
    {"D", with_optional_pid<detach>},
    {"g", bare<read_registers>},
    {"G", [](reader& in) -> any { return write_registers{std::nullopt, in.hex_bytes()}; }},
    {"H", parse_select_thread},
    {"k", bare<kill_all>},
    {"m", parse_read_memory},
    {"M", parse_write_memory<&reader::hex_bytes>},
    {"p", [](reader& in) -> any { return read_registers{in.number()}; }},
    {"P", parse_write_register},
    {"T", [](reader& in) -> any { return thread_alive{in.thread()}; }},
    {"X", parse_write_memory<&reader::binary_bytes>},
    {"z", parse_point<false>},
    {"Z", parse_point<true>},
    {"qAttached", with_optional_pid<was_attached>},
    {"qC", bare<current_thread>},
    {"qfThreadInfo", [](reader&) -> any { return list_threads{true}; }},
    {"qsThreadInfo", [](reader&) -> any { return list_threads{false}; }},
    {"qHostInfo", bare<host_info>},
    {"qProcessInfo", bare<process_info>},
    {"qThreadExtraInfo", single<thread_description, ',', &reader::thread>},
    {"qThreadStopInfo", [](reader& in) -> any { return why_thread_stopped{in.thread()}; }},
    {"qGetTLSAddr", parse_tls_address},
    {"qRcmd", single<monitor, ',', &reader::hex_text>},
    {"qSupported", parse_supported},
    {"qSymbol", parse_symbol},
    {"qXfer", parse_transfer},
    {"Qbtrace:bts", [](reader&) -> any { return record{true}; }},
    {"Qbtrace:off", [](reader&) -> any { return record{false}; }},
    {"Qbtrace-conf:bts:size",
     [](reader& in) -> any { return record_size{in.after("=0x").number()}; }},
    {"QCatchSyscalls", parse_catch_calls},
    {"QDisableRandomization", single<disable_randomization, ':', &reader::flag>},
    {"QEnvironmentHexEncoded", single<set_variable, ':', &reader::hex_text>},
    {"QEnvironmentReset", bare<reset_variables>},
    {"QEnvironmentUnset", single<unset_variable, ':', &reader::hex_text>},
    {"QNonStop", single<non_stop, ':', &reader::flag>},
    {"QPassSignals", signal_list<pass_signals>},
    {"QProgramSignals", signal_list<program_signals>},
    {"QSetWorkingDir", single<set_directory, ':', &reader::hex_text>},
    {"QStartNoAckMode", bare<stop_acknowledging>},
    {"QStartupWithShell", single<start_with_shell, ':', &reader::flag>},
    {"QThreadEvents", single<thread_events, ':', &reader::flag>},
    {"vAttach", single<attach, ';', &reader::small_number>},
    {"vCont", parse_resume},
    {"vCtrlC", bare<interrupt>},
    {"vFile", parse_file},
    {"vKill", single<request::kill, ';', &reader::small_number>},
    {"vRun", parse_run},
    {"vStopped", bare<next_stop>},
};

// A long name must not be the start of a longer one, as qC is of qCRC. LLDB puts a hexadecimal
// number right after one name.
bool has_name(std::string_view payload, std::string_view name) {
  if (!payload.starts_with(name)) return false;
  return name.size() == 1 || payload.size() == name.size() || name == "qThreadStopInfo" ||
         std::isalpha(static_cast<unsigned char>(payload[name.size()])) == 0;
}

}  // namespace

request::any parse_request(std::string_view payload) {
  for (const auto& [name, parse] : packets) {
    if (!has_name(payload, name)) continue;
    reader in(payload.substr(name.size()));
    any parsed = parse(in);
    if (std::holds_alternative<unknown>(parsed)) return parsed;
    if (!in.at_end()) in.fail("unexpected text at the end");
    if (in.fault().empty()) return parsed;
    return malformed{"malformed " + std::string(name) + " packet: " + in.fault()};
  }
  return unknown{};
}

}  // namespace bts::gdb
