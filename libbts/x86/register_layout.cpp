// SPDX-License-Identifier: MIT
#include "x86/register_layout.hpp"

#include <cpuid.h>
#include <sys/user.h>

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>

#include <fmt/core.h>

namespace bts {
namespace {

// The components of the XSAVE area (Intel SDM volume 1, chapter 13).
enum xsave_component { x87 = 0, sse = 1, ymm_high = 2, opmask = 5, zmm_high, upper_zmm, pkru = 9 };

bool is_enabled(xsave_component component) {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  __cpuid(1, eax, ebx, ecx, edx);
  if ((ecx & bit_OSXSAVE) == 0) return false;
  asm("xgetbv" : "=a"(eax), "=d"(edx) : "c"(0));
  return (eax >> component & 1) != 0;
}

// Intel and AMD place the components differently.
std::size_t offset_of(xsave_component component) {
  unsigned eax = 0, offset = 0, ecx = 0, edx = 0;
  __cpuid_count(0xd, component, eax, offset, ecx, edx);
  return offset;
}

struct named_offset {
  std::string_view name;
  std::size_t offset;
};

#define BTS_REGISTER(name) {#name, offsetof(user_regs_struct, name)}
constexpr named_offset registers_64[] = {
    BTS_REGISTER(rax), BTS_REGISTER(rbx), BTS_REGISTER(rcx), BTS_REGISTER(rdx), BTS_REGISTER(rsi),
    BTS_REGISTER(rdi), BTS_REGISTER(rbp), BTS_REGISTER(rsp), BTS_REGISTER(r8),  BTS_REGISTER(r9),
    BTS_REGISTER(r10), BTS_REGISTER(r11), BTS_REGISTER(r12), BTS_REGISTER(r13), BTS_REGISTER(r14),
    BTS_REGISTER(r15), BTS_REGISTER(rip)};
constexpr named_offset registers_32[] = {BTS_REGISTER(rax), BTS_REGISTER(rcx), BTS_REGISTER(rdx),
                                         BTS_REGISTER(rbx), BTS_REGISTER(rsp), BTS_REGISTER(rbp),
                                         BTS_REGISTER(rsi), BTS_REGISTER(rdi), BTS_REGISTER(rip)};
constexpr named_offset selectors[] = {BTS_REGISTER(cs), BTS_REGISTER(ss), BTS_REGISTER(ds),
                                      BTS_REGISTER(es), BTS_REGISTER(fs), BTS_REGISTER(gs)};
#undef BTS_REGISTER

// `names` go from bit 0 up; an empty one is a bit that is not shown.
std::string flags_type(std::string_view id, std::initializer_list<std::string_view> names) {
  std::string xml = fmt::format(R"(<flags id="{}" size="4">)", id);
  for (int bit = 0; const std::string_view name : names) {
    if (!name.empty())
      xml += fmt::format(R"(<field name="{0}" start="{1}" end="{1}"/>)", name, bit);
    ++bit;
  }
  return xml + "</flags>";
}

std::string vector_type() {
  struct lanes {
    int count;
    std::string_view name;
    std::string_view type;
  };
  constexpr lanes views[] = {{8, "bfloat16", "bfloat16"}, {8, "half", "ieee_half"},
                             {4, "float", "ieee_single"}, {2, "double", "ieee_double"},
                             {16, "int8", "int8"},        {8, "int16", "int16"},
                             {4, "int32", "int32"},       {2, "int64", "int64"}};
  std::string types;
  std::string fields;
  for (const auto& [count, name, type] : views) {
    types += fmt::format(R"(<vector id="v{0}_{1}" type="{2}" count="{0}"/>)", count, name, type);
    fields += fmt::format(R"(<field name="v{0}_{1}" type="v{0}_{1}"/>)", count, name);
  }
  return types + R"(<union id="vec128">)" + fields +
         R"(<field name="uint128" type="uint128"/></union>)";
}

std::string types_of(std::string_view feature) {
  if (feature == "core")
    return flags_type("i386_eflags",
                      {"CF", "", "PF", "",   "AF", "",   "ZF", "SF", "TF",  "IF",  "DF",
                       "OF", "", "",   "NT", "",   "RF", "VM", "AC", "VIF", "VIP", "ID"});
  if (feature == "sse")
    return vector_type() +
           flags_type("i386_mxcsr", {"IE", "DE", "ZE", "OE", "UE", "PE", "DAZ", "IM", "DM", "ZM",
                                     "OM", "UM", "PM", "", "", "FZ"});
  if (feature == "avx512")
    return vector_type() + R"(<vector id="v2ui128" type="uint128" count="2"/>)";
  return "";
}

// The XML from which GDB learns the architecture and the registers. Slots of one feature must be
// adjacent. The names of types and fields are those that GDB shows for a native process.
std::string describe_target(std::span<const register_slot> slots, bool is_32_bit) {
  std::string xml = fmt::format("<target><architecture>{}</architecture><osabi>GNU/Linux</osabi>",
                                is_32_bit ? "i386" : "i386:x86-64");
  for (std::string_view feature; const register_slot& slot : slots) {
    if (slot.feature != feature) {
      if (!feature.empty()) xml += "</feature>";
      feature = slot.feature;
      xml += fmt::format(R"(<feature name="org.gnu.gdb.i386.{}">{})", feature, types_of(feature));
    }
    xml += fmt::format(R"(<reg name="{}" bitsize="{}" type="{}"/>)", slot.name, slot.size * 8,
                       slot.type);
  }
  return xml + "</feature></target>";
}

class layout_builder {
 public:
  explicit layout_builder(bool is_32_bit)
      : is_32_bit_(is_32_bit), word_size_(is_32_bit ? 4 : 8), vectors_(is_32_bit ? 8 : 16) {}

  register_layout build(register_set set) && {
    add_core();
    add_x87();
    add_sse();
    add_system();
    if (set == register_set::this_processor) add_extensions();
    layout_.description = describe_target(layout_.slots, is_32_bit_);
    layout_.triple = is_32_bit_ ? "i386-pc-linux-gnu" : "x86_64-pc-linux-gnu";
    layout_.is_32_bit = is_32_bit_;
    return std::move(layout_);
  }

 private:
  void add_extensions() {
    if (is_enabled(ymm_high)) add_avx();
    if (is_enabled(zmm_high)) add_avx512();
    if (is_enabled(pkru)) {
      feature_ = "pkeys";
      add_saved("pkru", "uint32", 4, pkru, offset_of(pkru), 4);
    }
  }

  void add_general(std::string name, std::string_view type, std::size_t size, std::size_t offset) {
    layout_.slots.push_back(
        {std::move(name), feature_, type, size, register_slot::area::general, offset, size});
  }

  void add_saved(std::string name, std::string_view type, std::size_t size,
                 xsave_component component, std::size_t offset, std::size_t stored_size) {
    layout_.slots.push_back({std::move(name), feature_, type, size, register_slot::area::xsave,
                             offset, stored_size, component});
  }

  struct bank {
    std::string_view pattern;
    std::string_view type;
    std::size_t size;
    xsave_component component;
    std::size_t offset;
    std::size_t stride;
  };

  void add_bank(const bank& row, std::size_t first, std::size_t count) {
    for (std::size_t i = 0; i < count; ++i)
      add_saved(fmt::format(fmt::runtime(row.pattern), first + i), row.type, row.size,
                row.component, row.offset + i * row.stride, row.size);
  }

  void add_word(const named_offset& word) {
    std::string_view type = is_32_bit_ ? "int32" : "int64";
    if (word.name == "rbp" || word.name == "rsp") type = "data_ptr";
    if (word.name == "rip") type = "code_ptr";
    if (type.ends_with("_ptr")) layout_.frame_registers.push_back(layout_.slots.size());
    if (word.name == "rip") layout_.pc_number = layout_.slots.size();
    std::string name(word.name);
    if (is_32_bit_) name[0] = 'e';
    add_general(std::move(name), type, word_size_, word.offset);
  }

  void add_core() {
    feature_ = "core";
    if (is_32_bit_)
      for (const auto& word : registers_32) add_word(word);
    else
      for (const auto& word : registers_64) add_word(word);
    add_general("eflags", "i386_eflags", 4, offsetof(user_regs_struct, eflags));
    for (const auto& [name, offset] : selectors) add_general(std::string(name), "int32", 4, offset);
  }

  void add_x87() {
    using area = user_fpregs_struct;
    add_bank({"st{}", "i387_ext", 10, x87, offsetof(area, st_space), 16}, 0, 8);
    add_saved("fctrl", "int", 4, x87, offsetof(area, cwd), 2);
    add_saved("fstat", "int", 4, x87, offsetof(area, swd), 2);
    add_saved("ftag", "int", 4, x87, offsetof(area, ftw), 1);
    layout_.slots.back().home = register_slot::area::x87_tags;
    add_saved("fiseg", "int", 4, x87, offsetof(area, rip) + 4, 4);
    add_saved("fioff", "int", 4, x87, offsetof(area, rip), 4);
    add_saved("foseg", "int", 4, x87, offsetof(area, rdp) + 4, 4);
    add_saved("fooff", "int", 4, x87, offsetof(area, rdp), 4);
    add_saved("fop", "int", 4, x87, offsetof(area, fop), 2);
  }

  void add_sse() {
    feature_ = "sse";
    add_bank({"xmm{}", "vec128", 16, sse, offsetof(user_fpregs_struct, xmm_space), 16}, 0,
             vectors_);
    add_saved("mxcsr", "i386_mxcsr", 4, sse, offsetof(user_fpregs_struct, mxcsr), 4);
  }

  void add_system() {
    feature_ = "linux";
    add_general(is_32_bit_ ? "orig_eax" : "orig_rax", "int", word_size_,
                offsetof(user_regs_struct, orig_rax));
    if (is_32_bit_) return;
    feature_ = "segments";
    add_general("fs_base", "int", 8, offsetof(user_regs_struct, fs_base));
    add_general("gs_base", "int", 8, offsetof(user_regs_struct, gs_base));
  }

  void add_avx() {
    feature_ = "avx";
    add_bank({"ymm{}h", "uint128", 16, ymm_high, offset_of(ymm_high), 16}, 0, vectors_);
  }

  void add_avx512() {
    feature_ = "avx512";
    add_bank({"k{}", "uint64", 8, opmask, offset_of(opmask), 8}, 0, 8);
    add_bank({"zmm{}h", "v2ui128", 32, zmm_high, offset_of(zmm_high), 32}, 0, vectors_);
    if (is_32_bit_) return;
    const std::size_t upper = offset_of(upper_zmm);
    add_bank({"xmm{}", "vec128", 16, upper_zmm, upper, 64}, 16, 16);
    add_bank({"ymm{}h", "uint128", 16, upper_zmm, upper + 16, 64}, 16, 16);
    add_bank({"zmm{}h", "v2ui128", 32, upper_zmm, upper + 32, 64}, 16, 16);
  }

  bool is_32_bit_;
  std::size_t word_size_;
  std::size_t vectors_;
  std::string_view feature_;
  register_layout layout_;
};

}  // namespace

const register_layout& layout_of_registers(bool is_32_bit, register_set set) {
  const auto both_widths = [](register_set wanted) {
    return std::array{layout_builder(false).build(wanted), layout_builder(true).build(wanted)};
  };
  static const auto baseline = both_widths(register_set::baseline);
  static const auto extended = both_widths(register_set::this_processor);
  return (set == register_set::baseline ? baseline : extended)[is_32_bit ? 1 : 0];
}

}  // namespace bts
