// SPDX-License-Identifier: MIT
#include "records/errors.hpp"
#include "sources/source.hpp"

namespace bts {

result<std::shared_ptr<recorder>> start_module_recorder(traced_thread& /*thread*/, source_kind /*source*/) {
  return make_error(error_code::unsupported, "this build has no source for the module");
}

}  // namespace bts
