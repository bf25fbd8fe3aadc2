// SPDX-License-Identifier: MIT
#include "symbols/function_table.hpp"

#include <algorithm>
#include <tuple>
#include <unordered_set>

#include "support/errors.hpp"
#include "symbols/function_names.hpp"

namespace bts {
namespace {

// Of the names of one address, the one that a programmer would write comes first.
bool is_preferred(const elf_symbol& a, const elf_symbol& b) {
  if (a.start != b.start) return a.start < b.start;
  const auto rank = [](const elf_symbol& symbol) {
    return std::tuple(symbol.origin != function_origin::plt_entry, symbol.size == 0,
                      symbol.origin == function_origin::label, symbol.is_local,
                      symbol.name.find_first_not_of('_'),
                      symbol.name == "cfree",  // glibc's obsolete alias of free.
                      symbol.name.size(), symbol.name);
  };
  return rank(a) < rank(b);
}

// "f" for "f.cold" and "f.cold.1"; otherwise empty.
std::string_view owner_of_cold_part(std::string_view name) {
  const std::size_t suffix = name.rfind(".cold");
  return suffix == std::string_view::npos ? std::string_view() : name.substr(0, suffix);
}

}  // namespace

function_table::function_table(const module_info& module, const elf_image* binary,
                               const elf_image* debug_file)
    : module_(module), binary_(binary) {
  if (debug_file) add_symbols(*debug_file, symbols_);
  if (binary) {
    add_symbols(*binary, symbols_);
    add_plt_entries(*binary, symbols_);
  }
  // A cold part may be named after an alias, so owners are noted before aliases are dropped.
  std::unordered_set<std::string_view> owners;
  for (const elf_symbol& symbol : symbols_) owners.insert(owner_of_cold_part(symbol.name));
  owners.erase("");
  for (const elf_symbol& symbol : symbols_)
    if (owners.contains(symbol.name)) cold_owners_.emplace(symbol.name, symbol.start);
  std::ranges::sort(symbols_, is_preferred);
  settle_overlaps();
}

// Drops aliases and symbols inside others, and lets those without a size reach to the next.
void function_table::settle_overlaps() {
  std::vector<elf_symbol> kept;
  for (const elf_symbol& symbol : symbols_)
    if (kept.empty() || symbol.start - kept.back().start >= std::max(kept.back().size, 1UL))
      kept.push_back(symbol);
  for (std::size_t index = 0; index < kept.size(); ++index) {
    elf_symbol& symbol = kept[index];
    const std::uint64_t next = index + 1 < kept.size() ? kept[index + 1].start : UINT64_MAX;
    if (symbol.size == 0 && symbol.section_end > symbol.start)
      symbol.size = std::min(next, symbol.section_end) - symbol.start;
  }
  symbols_ = std::move(kept);
}

const function_info* function_table::find(std::uint64_t address) {
  const auto after = std::ranges::upper_bound(symbols_, address, {}, &elf_symbol::start);
  if (after != symbols_.begin() && address - after[-1].start < after[-1].size)
    return describe(after[-1]);
  return find_unnamed(address);
}

const unwind_table* function_table::unwinding() {
  if (!binary_) return nullptr;
  if (!unwinding_) unwinding_.emplace(*binary_);
  return &*unwinding_;
}

const function_info* function_table::describe(const elf_symbol& symbol) {
  const auto [entry, is_new] = described_.try_emplace(symbol.start);
  function_info& function = entry->second;
  if (!is_new) return &function;

  std::string linker_name(symbol.name);
  if (symbol.origin == function_origin::plt_entry)
    linker_name = linker_name.empty() ? ".plt" : linker_name + "@plt";
  auto [name, signature] = demangle(linker_name);
  function = {std::move(name), std::move(signature), std::move(linker_name), &module_,
              symbol.start,    symbol.size,          symbol.origin,          &function};
  if (const function_info* whole = find_whole(symbol)) function.whole = whole;
  return &function;
}

// Static functions of different files may share a name; then the owner is left open.
const function_info* function_table::find_whole(const elf_symbol& part) {
  const auto [first, last] = cold_owners_.equal_range(owner_of_cold_part(part.name));
  if (first == last) return nullptr;
  const std::uint64_t start = first->second;
  if (std::any_of(first, last, [&](const auto& other) { return other.second != start; }))
    return nullptr;
  return find(start);
}

const function_info* function_table::find_unnamed(std::uint64_t address) {
  const unwind_table::entry* bounds = unwinding() ? unwinding()->find(address) : nullptr;
  if (!bounds) return nullptr;
  // Bounds that begin in a named function describe no function of their own.
  const auto after = std::ranges::upper_bound(symbols_, bounds->start, {}, &elf_symbol::start);
  if (after != symbols_.begin() && bounds->start - after[-1].start < after[-1].size) return nullptr;

  const auto [entry, is_new] = described_.try_emplace(bounds->start);
  function_info& function = entry->second;
  if (!is_new) return &function;
  const auto code = binary_->at_address(bounds->start);
  const std::string name =
      module_.name + "+" +
      hex(code.empty() ? bounds->start : code.data() - binary_->contents().data());
  function = {
      name,     name, name, &module_, bounds->start, bounds->size, function_origin::unwind_table,
      &function};
  return &function;
}

}  // namespace bts
