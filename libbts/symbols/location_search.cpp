// SPDX-License-Identifier: MIT
#include "symbols/location_search.hpp"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <map>
#include <optional>
#include <set>

#include <fmt/core.h>
#include <fmt/format.h>

#include "support/errors.hpp"
#include "x86/instruction.hpp"

namespace bts {
namespace {

constexpr std::size_t longest_location = 4096;
// A function's first statement may come this long after the line with its name.
constexpr unsigned longest_heading = 2;

std::optional<std::uint64_t> whole_number(std::string_view text, int base) {
  std::uint64_t value = 0;
  const auto [rest, failure] = std::from_chars(text.begin(), text.end(), value, base);
  return failure == std::errc() && rest == text.end() ? std::optional(value) : std::nullopt;
}

// As GDB takes one, or as nm prints one.
std::optional<std::uint64_t> parse_address(std::string_view text) {
  if (text.starts_with("*0")) text.remove_prefix(1);
  if (text.starts_with("0x") || text.starts_with("0X")) return whole_number(text.substr(2), 16);
  const bool is_padded = text.starts_with('0') && (text.size() == 8 || text.size() == 16);
  return is_padded ? whole_number(text, 16) : std::nullopt;
}

std::string normal_path(std::string_view path) {
  return std::filesystem::path(path).lexically_normal();
}

// Whether `typed` is the path, or its last parts.
bool ends_path(const std::string& typed, const std::string& path) {
  return path == typed || (path.ends_with(typed) && path[path.size() - typed.size() - 1] == '/');
}

// The dynamic linker has a small C library of its own, which a program never calls.
bool is_linkers_own_copy(const module_info& module, const elf_symbol& symbol) {
  return symbol.is_local && module.name.starts_with("ld-linux") && !symbol.name.starts_with('_');
}

// True also if that can't be told.
bool starts_instruction(code_module& module, std::uint64_t elf_address) {
  const function_info* function = module.functions().find(elf_address);
  if (!function || !module.binary()) return true;
  const elf_image& binary = *module.binary();
  std::uint64_t at = function->start;
  for (instruction next; at < elf_address; at = next.next())
    if (!decode(binary.at_address(at), at, binary.is_32_bit(), next)) return true;
  return at == elf_address;
}

}  // namespace

result<location_search> location_search::parse(std::string_view text) {
  constexpr std::string_view spaces = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(spaces), text.size()));
  text = text.substr(0, text.find_last_not_of(spaces) + 1);
  const auto refuse = [](std::string fault) {
    return make_error(error_code::invalid_argument, std::move(fault),
                      "give a function, FILE:LINE, or an address such as 0x401136");
  };
  if (text.find_first_not_of(':') == std::string_view::npos) return refuse("the location is empty");
  if (text.size() > longest_location)
    return refuse(fmt::format("a location can't be longer than {} bytes", longest_location));

  location_search search(text);
  const std::size_t plus = text.rfind("+0x");
  // Compilers print a column too.
  const std::size_t colon = text.find(':', text.find_last_not_of("0123456789:") + 1);
  if (const auto address = parse_address(text)) {
    search.kind_ = kind::address;
    search.number_ = *address;
  } else if (const auto offset = parse_address(text.substr(plus + 1)); offset && plus > 0) {
    search.kind_ = kind::file_offset;
    search.file_ = normal_path(text.substr(0, plus));
    search.number_ = *offset;
  } else if (colon != std::string_view::npos && !text.ends_with("::")) {
    const std::string_view numbers = text.substr(colon + 1);
    search.kind_ = kind::line;
    search.file_ = normal_path(text.substr(0, colon));
    while (search.file_.starts_with("../")) search.file_.erase(0, 3);
    search.number_ = whole_number(numbers.substr(0, numbers.find(':')), 10).value_or(0);
    if (search.file_.empty() || search.number_ == 0)
      return refuse(fmt::format("'{}' lacks a file or a line", text));
  } else if (text[0] >= '0' && text[0] <= '9') {
    return refuse(fmt::format("'{}' is neither a name nor an address", text));
  }
  return search;
}

std::vector<std::uint64_t> location_search::find(code_module& module, const code_mapping& mapping) {
  if (kind_ == kind::address || kind_ == kind::file_offset)
    return find_instruction(module, mapping);
  const elf_image* binary = module.binary();
  if (!binary) return {};
  if (binary->is_program() && !module.debug_file() &&
      !binary->section(is_function() ? ".symtab" : ".debug_line"))
    stripped_program_ = module.name;
  std::set<std::uint64_t> found;
  for (const std::uint64_t elf_address : is_function() ? find_function(module) : find_line(module))
    if (const auto address = module.address_in(mapping, elf_address)) found.insert(*address);
  return {found.begin(), found.end()};
}

std::vector<std::uint64_t> location_search::find_function(code_module& module) {
  using enum name_pattern::fit;
  const bool wants_plt = text_.ends_with("@plt");
  // Or "write" would also stand for std::ostream::write in any C++ program.
  name_pattern::fit best = module.is_runtime && !name_.has_scope() ? whole : without_scope;
  std::vector<const elf_symbol*> found;
  std::set<std::string_view> chosen_at_load;
  const std::vector<elf_symbol> symbols = module.functions().symbols();
  for (const elf_symbol& symbol : symbols) {
    if ((symbol.origin == function_origin::plt_entry) != wants_plt) continue;
    if (is_linkers_own_copy(module, symbol)) continue;
    const function_info* entry = wants_plt ? module.functions().find(symbol.start) : nullptr;
    const name_pattern::fit fit = name_.compare(entry ? entry->symbol : symbol.name);
    if (fit < best) continue;
    if (symbol.is_resolver) {
      obstacle_ =
          fmt::format("{} chooses among several versions of it as it is loaded", module.name);
      way_around_ = fmt::format("name one of those, or {}@plt", symbol.name);
      chosen_at_load.insert(symbol.name);
      continue;
    }
    // Nothing calls a part that was split off.
    const function_info* function = module.functions().find(symbol.start);
    if (function && function->whole != function && symbol.name != text_) continue;
    if (fit > std::exchange(best, fit)) found.clear();
    found.push_back(&symbol);
  }
  // Beside those, the C library has a plain memcpy, which only very old programs get.
  std::vector<std::uint64_t> starts;
  for (const elf_symbol* symbol : found)
    if (!chosen_at_load.contains(symbol->name)) starts.push_back(symbol->start);
  return starts;
}

std::vector<std::uint64_t> location_search::find_line(code_module& module) {
  if (!module.lines()) return {};
  std::map<unsigned, std::set<std::uint64_t>> statements;  // By line.
  module.lines()->visit_statements(
      [&](const std::string& path) { return ends_path(file_, normal_path(path)); },
      [&](std::uint64_t address, unsigned line) { statements[line].insert(address); });
  if (statements.empty()) return {};
  obstacle_ = "that line has no code";

  const auto function_at = [&](std::uint64_t address) {
    const function_info* function = module.functions().find(address);
    return function ? function->whole : nullptr;
  };
  const auto next = statements.lower_bound(std::min<std::uint64_t>(number_, UINT32_MAX));
  if (next == statements.end()) return {};
  // A line without code stands for the next that has some, unless that is another function's.
  const auto goes_on_at_next = [&](std::uint64_t address) {
    return function_at(address) == function_at(*next->second.begin());
  };
  if (next->first - number_ > longest_heading &&
      (next == statements.begin() ||
       std::ranges::none_of(std::prev(next)->second, goes_on_at_next))) {
    way_around_ = fmt::format("the next that has is {}", next->first);
    return {};
  }

  // A copy of the line is known by its function, and by the calls that were inlined to make it.
  std::set<std::pair<const function_info*, std::vector<unsigned>>> copies;
  std::vector<std::uint64_t> found;
  for (const std::uint64_t address : next->second) {
    const std::vector<source_frame>& frames = module.source_frames(address);
    // The instruction may belong to code that the line has inlined, and lie deeper.
    auto frame = std::ranges::find(frames, next->first, &source_frame::line);
    if (frame == frames.end()) frame = frames.begin();
    std::vector<unsigned> calls;
    for (auto outer = frame; outer != frames.end(); ++outer)
      if (outer != frame) calls.push_back(outer->line);
    if (copies.emplace(function_at(address), std::move(calls)).second) found.push_back(address);
  }
  return found;
}

std::vector<std::uint64_t> location_search::find_instruction(code_module& module,
                                                             const code_mapping& mapping) {
  const address_range range{mapping.start, mapping.end};
  std::uint64_t address = number_;
  if (kind_ == kind::file_offset) {
    if (!ends_path(file_, module.path)) return {};
    address = number_ - mapping.file_offset + mapping.start;
  } else if (!range.contains(address) && module.binary() && module.binary()->is_program()) {
    address = module.address_in(mapping, number_).value_or(0);
  }
  if (!range.contains(address)) return {};
  const auto elf_address = module.elf_address(mapping, address);
  const elf_image* binary = module.binary();
  if (binary && !binary->sections().empty() && !binary->holds_code(elf_address.value_or(0)))
    return {};
  if (!elf_address || starts_instruction(module, *elf_address)) return {address};
  obstacle_ = "it lies within an instruction of " + module.functions().find(*elf_address)->name;
  return {};
}

void location_search::gather_near_names(code_module& module) {
  if (!is_function()) return;
  for (const elf_symbol& symbol : module.functions().symbols())
    if (symbol.origin != function_origin::plt_entry && !symbol.name.ends_with(".cold"))
      suggestions_.consider(symbol.name);
}

error location_search::failure() const {
  error missing{error_code::not_found, fmt::format("no code matches '{}'", text_), way_around_};
  const std::vector<std::string> names = near_names();
  if (!obstacle_.empty()) {
    missing.message += ": " + obstacle_;
  } else if (!names.empty()) {
    missing.remedy = fmt::format("near names: {}", fmt::join(names, ", "));
  } else if (!stripped_program_.empty()) {
    missing.remedy = is_function() ? stripped_program_ + " is stripped, so install its debug file"
                                   : stripped_program_ + " has no line table, so build it with -g";
  } else if (is_function()) {
    missing.remedy = "for a function that was inlined, give FILE:LINE";
  } else if (kind_ == kind::line) {
    missing.message += ": no line table names that file";
  }
  return missing;
}

}  // namespace bts
