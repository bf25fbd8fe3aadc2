// SPDX-License-Identifier: MIT
// The remote protocol numbers signals in its own way, the same on every system.
#pragma once

namespace bts::gdb {

int to_gdb_signal(int linux_signal);
// 0 if Linux has no such signal.
int to_linux_signal(int gdb_signal);

}  // namespace bts::gdb
