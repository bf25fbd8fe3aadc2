// SPDX-License-Identifier: MIT
// describe_abi FOLDER FILE...: prints what compiled code relies on, a fact to a line, from the
// debug information of the files: the types and constants that are declared under FOLDER, and the
// signatures of functions. The facts are so worded that a compatible change only adds lines.
#include <dwarf.h>
#include <fcntl.h>
#include <unistd.h>

#include <iostream>
#include <optional>
#include <string>
#include <vector>

#include <elfutils/libdw.h>

namespace {

std::string public_folder;

std::vector<Dwarf_Die> children(Dwarf_Die parent) {
  std::vector<Dwarf_Die> all;
  Dwarf_Die child;
  for (int end = dwarf_child(&parent, &child); !end; end = dwarf_siblingof(&child, &child))
    all.push_back(child);
  return all;
}

std::string text(Dwarf_Die die, unsigned name = DW_AT_name) {
  Dwarf_Attribute attribute;
  const char* value = dwarf_formstring(dwarf_attr_integrate(&die, name, &attribute));
  return value ? value : "";
}

std::string number(Dwarf_Die die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  if (dwarf_formudata(dwarf_attr(&die, name, &attribute), &value) != 0) return "";
  return std::to_string(static_cast<Dwarf_Sword>(value));
}

std::string signature(Dwarf_Die function);

// Sees through typedefs, whose names don't matter to compiled code.
std::string type_of(Dwarf_Die typed) {
  Dwarf_Attribute attribute;
  Dwarf_Die type;
  if (!dwarf_formref_die(dwarf_attr_integrate(&typed, DW_AT_type, &attribute), &type))
    return "void";
  switch (dwarf_tag(&type)) {
    case DW_TAG_typedef:
    case DW_TAG_const_type:
    case DW_TAG_volatile_type:
      return type_of(type);
    case DW_TAG_pointer_type:
      return type_of(type) + '*';
    case DW_TAG_reference_type:
    case DW_TAG_rvalue_reference_type:
      return type_of(type) + '&';
    case DW_TAG_array_type:
      return type_of(type) + "[0.." + number(children(type).at(0), DW_AT_upper_bound) + ']';
    case DW_TAG_subroutine_type:
      return signature(type);
    default:
      return text(type);
  }
}

std::string signature(Dwarf_Die function) {
  std::string parameters;
  for (Dwarf_Die child : children(function))
    if (dwarf_tag(&child) == DW_TAG_formal_parameter)
      parameters += (parameters.empty() ? "" : ", ") + type_of(child);
  return type_of(function) + " (" + parameters + ')';
}

std::optional<Dwarf_Word> virtual_slot(Dwarf_Die method) {
  Dwarf_Attribute attribute;
  Dwarf_Op* operations = nullptr;
  std::size_t count = 0;
  if (!dwarf_attr(&method, DW_AT_vtable_elem_location, &attribute) ||
      dwarf_getlocation(&attribute, &operations, &count) != 0 || count != 1)
    return std::nullopt;
  return operations->number;
}

// A destructor or a copy constructor changes how a class is passed to a function.
bool changes_passing(Dwarf_Die method, const std::string& owner) {
  if (dwarf_hasattr(&method, DW_AT_artificial) || number(method, DW_AT_defaulted) == "1")
    return false;
  return text(method) == '~' + owner ||
         (text(method) == owner && signature(method).ends_with(", " + owner + "&)"));
}

void describe_class(Dwarf_Die type, const std::string& name) {
  int fields = 0, virtuals = 0;
  bool may_grow = false, special = false;
  for (Dwarf_Die member : children(type)) {
    const int tag = dwarf_tag(&member);
    if (tag == DW_TAG_member || tag == DW_TAG_inheritance) {
      if (fields++ == 0) may_grow = name.starts_with("bts_") && text(member) == "size";
      std::cout << name << "::" << (tag == DW_TAG_member ? text(member) : "(base)") << " is "
                << type_of(member) << " at " << number(member, DW_AT_data_member_location)
                << number(member, DW_AT_data_bit_offset) << '\n';
    } else if (tag == DW_TAG_subprogram) {
      special |= changes_passing(member, text(type));
      if (const auto slot = virtual_slot(member)) {
        ++virtuals;
        std::cout << name << "::" << text(member) << " is " << signature(member) << " in slot "
                  << *slot << '\n';
      }
    }
  }
  if (may_grow) return;
  std::cout << name << " has " << number(type, DW_AT_byte_size) << " bytes, " << fields
            << " fields, " << virtuals << " virtual functions and " << (special ? "a" : "no")
            << " destructor or copy constructor\n";
}

void describe_enumeration(Dwarf_Die type, const std::string& name) {
  std::cout << name << " has " << number(type, DW_AT_byte_size) << " bytes\n";
  for (Dwarf_Die value : children(type))
    std::cout << name << "::" << text(value) << " = " << number(value, DW_AT_const_value) << '\n';
}

bool is_public(Dwarf_Die die) {
  const char* file = dwarf_decl_file(&die);
  return file && std::string_view(file).starts_with(public_folder);
}

void describe_scope(Dwarf_Die scope, const std::string& prefix) {
  for (Dwarf_Die die : children(scope)) {
    const std::string name = prefix + text(die);
    switch (dwarf_tag(&die)) {
      case DW_TAG_namespace:
        if (name.starts_with("bts")) describe_scope(die, name + "::");
        break;
      case DW_TAG_class_type:
      case DW_TAG_structure_type:
      case DW_TAG_union_type:
        if (dwarf_hasattr(&die, DW_AT_declaration) || !is_public(die)) break;
        describe_class(die, name);
        describe_scope(die, name + "::");
        break;
      case DW_TAG_enumeration_type:
        if (is_public(die)) describe_enumeration(die, name);
        break;
      case DW_TAG_variable:
        if (dwarf_hasattr(&die, DW_AT_const_value) && is_public(die))
          std::cout << name << " = " << number(die, DW_AT_const_value) << '\n';
        break;
      case DW_TAG_subprogram: {
        // A definition that stands apart from its declaration says nothing new.
        if (!dwarf_hasattr(&die, DW_AT_external)) break;
        const std::string symbol = text(die, DW_AT_linkage_name);
        if (symbol.empty())
          std::cout << "function " << text(die) << " is " << signature(die) << '\n';
        else
          std::cout << "function " << symbol << " returns " << type_of(die) << '\n';
        break;
      }
      default:
        break;
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  public_folder = argv[1];
  for (int index = 2; index < argc; ++index) {
    const int file = open(argv[index], O_RDONLY);
    Dwarf* dwarf = dwarf_begin(file, DWARF_C_READ);
    if (!dwarf) {
      std::cerr << argv[index] << ": " << dwarf_errmsg(-1) << '\n';
      return 1;
    }
    Dwarf_CU* unit = nullptr;
    Dwarf_Die top;
    while (dwarf_get_units(dwarf, unit, &unit, nullptr, nullptr, &top, nullptr) == 0)
      describe_scope(top, "");
    dwarf_end(dwarf);
    close(file);
  }
}
