// SPDX-License-Identifier: MIT
#include "records/errors.hpp"
#include "sources/source.hpp"

namespace bts {

result<std::shared_ptr<recorder>> start_translate_recorder(traced_thread& /*thread*/) {
  return make_error(error_code::unsupported, "this build has no translate source");
}

}  // namespace bts
