# SPDX-License-Identifier: MIT
#needs: avx512f
#run: -- ./vectors
break *avx512_loaded
continue
print $zmm2.v16_int32
#> = \{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16\}
print $zmm29.v16_int32
#> = \{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16\}
print/x $k5
#> = 0x1234$
set var $zmm2.v16_int32[15] = 55
set var $zmm29.v16_int32[0] = 66
set var $zmm29.v16_int32[5] = 77
set var $zmm29.v16_int32[9] = 88
set var $k5 = 0xbeef
finish
print out[15]
#> = 55$
print upper_out
#> = \{66, 2, 3, 4, 5, 77, 7, 8, 9, 88, 11, 12, 13, 14, 15, 16\}
print/x mask
#> = 0xbeef$
