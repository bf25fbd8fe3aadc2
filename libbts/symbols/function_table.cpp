// SPDX-License-Identifier: MIT
#include "symbols/function_table.hpp"

#include <algorithm>
#include <cstring>
#include <tuple>
#include <unordered_set>

#include "support/errors.hpp"
#include "symbols/function_names.hpp"

namespace bts {
namespace {

using slot_names = std::unordered_map<std::uint64_t, std::string_view>;

// Without the version that a symbol table may append.
std::string_view symbol_name(const elf_image& image, const elf_section& table,
                             const GElf_Sym& symbol) {
  const char* text = elf_strptr(image.handle(), table.header.sh_link, symbol.st_name);
  const std::string_view name = text ? text : "";
  return name.substr(0, name.find('@', 1));
}

std::optional<GElf_Rela> read_relocation(const elf_image& image, const elf_section& section,
                                         int index) {
  GElf_Rela full;
  if (section.header.sh_type == SHT_RELA)
    return gelf_getrela(section.data(), index, &full) ? std::optional(full) : std::nullopt;
  GElf_Rel brief;
  if (section.header.sh_type != SHT_REL || !gelf_getrel(section.data(), index, &brief))
    return std::nullopt;
  std::uint32_t addend = 0;
  if (const auto slot = image.at_address(brief.r_offset); slot.size() >= sizeof addend)
    std::memcpy(&addend, slot.data(), sizeof addend);
  return GElf_Rela{brief.r_offset, brief.r_info, addend};
}

// The function that each slot of the global offset table leads to.
slot_names name_slots(const elf_image& image, const std::vector<elf_symbol>& symbols) {
  slot_names resolvers;
  for (const elf_symbol& symbol : symbols) {
    if (!symbol.is_resolver) continue;
    std::string_view& name = resolvers[symbol.start];
    if (name.empty() || (name.starts_with('_') && !symbol.name.starts_with('_')))
      name = symbol.name;
  }
  const unsigned indirect = image.is_32_bit() ? R_386_IRELATIVE : R_X86_64_IRELATIVE;
  slot_names names;
  for (const elf_section& section : image.sections()) {
    if (section.header.sh_link >= image.sections().size()) continue;
    const elf_section& table = image.sections()[section.header.sh_link];
    for (int index = 0; const auto relocation = read_relocation(image, section, index); ++index) {
      const auto number = static_cast<int>(GELF_R_SYM(relocation->r_info));
      GElf_Sym symbol;
      if (GELF_R_TYPE(relocation->r_info) == indirect)
        names[relocation->r_offset] = resolvers[relocation->r_addend];
      else if (number != 0 && gelf_getsym(table.data(), number, &symbol))
        names[relocation->r_offset] = symbol_name(image, table, symbol);
    }
  }
  return names;
}

// The slot that the entry jumps through. Linkers put different things before that jump, so each
// offset is tried; only a true jump will name a slot that has a relocation.
std::string_view name_plt_entry(const elf_image& image, std::span<const std::uint8_t> code,
                                std::uint64_t address, std::uint64_t ebx, const slot_names& names) {
  constexpr std::size_t jump_size = 6;
  constexpr std::uint8_t through_address = 0x25, through_ebx = 0xa3;
  for (std::size_t at = 0; at + jump_size <= code.size(); ++at) {
    if (code[at] != 0xff || (code[at + 1] != through_address && code[at + 1] != through_ebx))
      continue;
    std::int32_t displacement = 0;
    std::memcpy(&displacement, &code[at + 2], sizeof displacement);
    std::uint64_t slot = address + at + jump_size + displacement;
    if (image.is_32_bit()) {
      const std::uint64_t base = code[at + 1] == through_ebx ? ebx : 0;
      slot = static_cast<std::uint32_t>(base + displacement);
    }
    if (const auto found = names.find(slot); found != names.end()) return found->second;
  }
  return {};
}

// Entries that bind at once take 8 bytes, unless they begin with ENDBR.
std::size_t plt_entry_size(const elf_image& image, const elf_section& section) {
  const auto code = section.contents();
  const bool has_no_lazy_part = section.name == ".plt.got" || !image.section(".dynamic");
  return has_no_lazy_part && code.size() >= 8 && code[0] == 0xff && code[6] == 0x66 ? 8 : 16;
}

std::vector<elf_symbol> read_plt_entries(const elf_image& image, std::uint64_t ebx,
                                         const slot_names& names) {
  std::vector<elf_symbol> entries;
  for (const elf_section& section : image.sections()) {
    if (!section.name.starts_with(".plt") && section.name != ".iplt") continue;
    const auto code = section.contents();
    const std::size_t size = plt_entry_size(image, section);
    for (std::size_t at = 0; at + size <= code.size(); at += size) {
      const std::uint64_t address = section.header.sh_addr + at;
      entries.push_back({address, size, address + size,
                         name_plt_entry(image, code.subspan(at, size), address, ebx, names),
                         function_origin::plt_entry});
    }
  }
  return entries;
}

// From .symtab and .dynsym.
void add_symbols(const elf_image& image, std::vector<elf_symbol>& symbols) {
  for (const elf_section& table : image.sections()) {
    if (table.header.sh_type != SHT_SYMTAB && table.header.sh_type != SHT_DYNSYM) continue;
    Elf_Data* data = table.data();
    GElf_Sym symbol;
    for (int index = 1, source_file = 0; gelf_getsym(data, index, &symbol); ++index) {
      const int type = GELF_ST_TYPE(symbol.st_info);
      if (type == STT_FILE) source_file = index;
      if (type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) continue;
      if (symbol.st_shndx >= image.sections().size()) continue;
      const GElf_Shdr& home = image.sections()[symbol.st_shndx].header;
      const std::string_view name = symbol_name(image, table, symbol);
      if ((home.sh_flags & SHF_EXECINSTR) == 0 || name.empty()) continue;
      const bool is_label = type == STT_NOTYPE && symbol.st_size == 0;
      symbols.push_back({symbol.st_value, symbol.st_size, home.sh_addr + home.sh_size, name,
                         is_label ? function_origin::label : function_origin::symbol,
                         GELF_ST_BIND(symbol.st_info) == STB_LOCAL, type == STT_GNU_IFUNC,
                         source_file});
    }
  }
}

// Each bears the name of the function that it leads to, so add the other symbols first.
// In i386 code %ebx points to .got.plt or, with some linkers, to .got: the better fit tells which.
void add_plt_entries(const elf_image& image, std::vector<elf_symbol>& symbols) {
  const slot_names names = name_slots(image, symbols);
  const auto read_with = [&](std::string_view table_name) {
    const elf_section* table = image.section(table_name);
    return read_plt_entries(image, table ? table->header.sh_addr : 0, names);
  };
  const auto unnamed = [](const std::vector<elf_symbol>& entries) {
    return std::ranges::count(entries, std::string_view(), &elf_symbol::name);
  };
  std::vector<elf_symbol> entries = read_with(".got.plt");
  if (image.is_32_bit())
    if (auto others = read_with(".got"); unnamed(others) < unnamed(entries)) entries.swap(others);
  symbols.insert(symbols.end(), entries.begin(), entries.end());
}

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

// Compilers and BOLT move parts of a function f elsewhere, under local symbols such as f.cold,
// f.cold.1 and f.__part.2. Gives "f" for those, and nothing for any other symbol.
std::string_view name_of_whole(const elf_symbol& part) {
  if (!part.is_local) return {};
  std::string_view name = part.name;
  const std::size_t last_word = name.find_last_not_of("0123456789");
  if (last_word < name.size() - 1 && name[last_word] == '.') name = name.substr(0, last_word);
  for (const std::string_view suffix : {".cold", ".warm", ".eh", ".__part"})
    if (name.ends_with(suffix)) return name.substr(0, name.size() - suffix.size());
  return {};
}

}  // namespace

function_table::function_table(const module_info& module, const elf_image* binary,
                               const elf_image* debug_file, const go_table* go_functions)
    : module_(module), binary_(binary) {
  const bool is_stripped = binary && !debug_file && !binary->section(".symtab");
  if (is_stripped) mini_debug_info_ = binary->mini_debug_info();
  if (mini_debug_info_) add_symbols(*mini_debug_info_, symbols_);
  if (debug_file) add_symbols(*debug_file, symbols_);
  if (binary) add_symbols(*binary, symbols_);
  if (is_stripped && go_functions)
    for (const auto& [start, size, name] : go_functions->functions())
      symbols_.push_back({start, size, start + size, name});
  if (binary) add_plt_entries(*binary, symbols_);

  // A part may be named after an alias, so its function is noted before aliases are dropped.
  std::unordered_set<std::string_view> split_names;
  for (const elf_symbol& symbol : symbols_) split_names.insert(name_of_whole(symbol));
  split_names.erase("");
  for (const elf_symbol& symbol : symbols_)
    if (split_names.contains(symbol.name)) split_functions_.emplace(symbol.name, symbol);
  std::ranges::sort(symbols_, is_preferred);
  settle_overlaps();
}

// Sets aside aliases and symbols inside others, and lets those without a size reach to the next.
void function_table::settle_overlaps() {
  std::vector<elf_symbol> kept;
  for (const elf_symbol& symbol : symbols_) {
    const bool is_apart =
        kept.empty() || symbol.start - kept.back().start >= std::max(kept.back().size, 1UL);
    (is_apart ? kept : aliases_).push_back(symbol);
  }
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

std::vector<const function_info*> function_table::all() {
  std::vector<const function_info*> functions;
  functions.reserve(symbols_.size());
  for (const elf_symbol& symbol : symbols_) functions.push_back(describe(symbol));
  return functions;
}

std::vector<elf_symbol> function_table::symbols() const {
  std::vector<elf_symbol> every = symbols_;
  every.insert(every.end(), aliases_.begin(), aliases_.end());
  return every;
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
  if (const function_info* whole = find_whole(symbol)) function.whole = whole->whole;
  // That code is cold is worth knowing. Which of a function's many sections holds it is not.
  if (symbol.name.find(".__part.") != std::string_view::npos) {
    function.name = function.whole->name;
    function.signature = function.whole->signature;
  }
  return &function;
}

// Static functions of different files may share a name. A part belongs to the one in its own file,
// or else to the global one. If that leaves several, it counts as a function of its own.
const function_info* function_table::find_whole(const elf_symbol& part) {
  const auto remoteness = [&](const elf_symbol& whole) {
    return !whole.is_local ? 1 : whole.source_file == part.source_file ? 0 : 2;
  };
  const elf_symbol* nearest = nullptr;
  bool is_tied = false;
  for (auto [each, last] = split_functions_.equal_range(name_of_whole(part)); each != last;
       ++each) {
    const elf_symbol& whole = each->second;
    if (!nearest || remoteness(whole) < remoteness(*nearest)) {
      nearest = &whole;
      is_tied = false;
    } else if (remoteness(whole) == remoteness(*nearest)) {
      is_tied |= whole.start != nearest->start;
    }
  }
  return nearest && !is_tied ? find(nearest->start) : nullptr;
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
