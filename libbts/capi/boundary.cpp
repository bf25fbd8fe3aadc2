// SPDX-License-Identifier: MIT
#include "capi/boundary.hpp"

#include <bts/session.hpp>

namespace bts::capi {
namespace {

// No struct of the interface will ever be this large, so such a size was left unset.
constexpr std::size_t max_struct_size = 4096;

// Short enough for std::string to hold without allocating.
bts_error out_of_memory{{error_code::system, "out of memory", "", ENOMEM}};

// The two interfaces number their enumerators alike, so a cast converts.
template <typename C, typename Cpp>
constexpr bool same(C c, Cpp cpp) {
  return static_cast<int>(c) == static_cast<int>(cpp);
}
static_assert(same(BTS_ERROR_BAD_FORMAT, error_code::bad_format));
static_assert(same(BTS_SOURCE_STEP, source_kind::step));
static_assert(same(BTS_RECORD_DEPARTS, record_type::departs));
static_assert(same(BTS_BRANCH_RETURN, branch_kind::ret));
static_assert(same(BTS_GAP_SCHEDULE_LOST, gap_reason::schedule_lost));
static_assert(same(BTS_NOTICE_FAILURE, notice::level::failure));
static_assert(same(BTS_STOP_EXITED, stop_reason::exited));
static_assert(same(BTS_WATCH_ACCESS, watch_kind::access));
static_assert(same(BTS_RUN_SNAPSHOT, run_end::snapshot));

}  // namespace

bts_error* to_c(const status& outcome) noexcept {
  if (outcome) return nullptr;
  try {
    return new bts_error{outcome.error()};
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  }
}

bts_error* from_current_exception() noexcept {
  const auto unexpected = [](const char* what) {
    return to_c(make_error(error_code::system, std::string("a C++ exception: ") + what));
  };
  try {
    try {
      throw;
    } catch (const std::bad_alloc&) {
      return &out_of_memory;
    } catch (const std::exception& thrown) {
      return unexpected(thrown.what());
    } catch (...) {
      return unexpected("of unknown type");
    }
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  }
}

status check_size(std::size_t size) {
  if (size >= sizeof size && size <= max_struct_size) return {};
  return make_error(error_code::invalid_argument,
                    "a struct's size field is " + std::to_string(size), "set it to its sizeof");
}

status check_tail(const void* sized, std::size_t size, std::size_t known) {
  const auto* bytes = static_cast<const char*>(sized);
  if (size <= known || std::all_of(bytes + known, bytes + size, [](char c) { return c == 0; }))
    return {};
  return make_error(error_code::unsupported, "a struct sets fields that this libbts doesn't know",
                    "install a later libbts");
}

result<source_kind> to_source(std::uint32_t value) {
  return to_enum(value, source_kind::step, "a source");
}

std::vector<std::string> to_strings(const char* const* list) {
  std::vector<std::string> strings;
  for (; list && *list; ++list) strings.emplace_back(*list);
  return strings;
}

}  // namespace bts::capi

bts_error_code bts_error_kind(const bts_error* error) {
  if (error == &bts::capi::out_of_memory) return BTS_ERROR_NO_MEMORY;
  return static_cast<bts_error_code>(error->value.code);
}

const char* bts_error_message(const bts_error* error) {
  return error->value.message.c_str();
}

const char* bts_error_remedy(const bts_error* error) {
  return error->value.remedy.c_str();
}

int bts_error_errno(const bts_error* error) {
  return error->value.system_errno;
}

void bts_error_free(bts_error* error) {
  if (error != &bts::capi::out_of_memory) delete error;
}
