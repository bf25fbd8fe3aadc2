# SPDX-License-Identifier: MIT
#needs: avx
#run: -- ./vectors
break *avx_loaded
continue
print $ymm9.v8_int32
#> = \{1, 2, 3, 4, 5, 6, 7, 8\}
set var $ymm9.v8_int32[6] = 77
finish
print out[0]@8
#> = \{1, 2, 3, 4, 5, 6, 77, 8\}
