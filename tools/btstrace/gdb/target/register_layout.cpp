// SPDX-License-Identifier: MIT
#include "register_layout.hpp"

#include <cpuid.h>
#include <sys/user.h>

#include <cstdint>

#include <fmt/core.h>

#include "target_description.hpp"

namespace bts::gdb {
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

class layout_builder {
 public:
  explicit layout_builder(bool is_32_bit)
      : is_32_bit_(is_32_bit), word_size_(is_32_bit ? 4 : 8), vectors_(is_32_bit ? 8 : 16) {}

  register_layout build() && {
    add_core();
    add_x87();
    add_sse();
    add_system();
    if (is_enabled(ymm_high)) add_avx();
    if (is_enabled(zmm_high)) add_avx512();
    if (is_enabled(pkru)) {
      feature_ = "pkeys";
      add_saved("pkru", "uint32", 4, pkru, offset_of(pkru), 4);
    }
    layout_.description = describe_target(layout_.slots, is_32_bit_);
    return std::move(layout_);
  }

 private:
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

const register_layout& layout_of_registers(bool is_32_bit) {
  static const register_layout narrow = layout_builder(true).build();
  static const register_layout wide = layout_builder(false).build();
  return is_32_bit ? narrow : wide;
}

}  // namespace bts::gdb
