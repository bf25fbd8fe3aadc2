# SPDX-License-Identifier: MIT
bts_add_subdirectories()
