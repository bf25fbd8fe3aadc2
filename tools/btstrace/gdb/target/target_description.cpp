// SPDX-License-Identifier: MIT
#include "target_description.hpp"

#include <initializer_list>

#include <fmt/core.h>

namespace bts::gdb {
namespace {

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

}  // namespace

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

}  // namespace bts::gdb
