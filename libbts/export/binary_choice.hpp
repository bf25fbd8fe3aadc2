// SPDX-License-Identifier: MIT
#pragma once

#include "export/export_job.hpp"

namespace bts::exporting {

// The module that export_options::binary names, or else the program. Its segments are known.
result<const module_info*> choose_binary(export_job& job, const execution_counts& counts);

// The ELF address at which the first byte of the image is loaded. The segments must be known.
std::uint64_t image_base(const module_info& module);

}  // namespace bts::exporting
