# SPDX-License-Identifier: MIT
#run: -- ./vectors
break *sse_loaded
continue
print $xmm3.v4_int32
#> = \{1, 2, 3, 4\}
print $st1
#> = 2.5$
print/x $ftag
#> = 0x1fff$
print $fiseg != 0x7ec0
#> = 1$
print $mxcsr
#> = \[ IM DM ZM OM UM PM \]
set var $xmm3.v4_int32[2] = 33
set var $st1 = 7.25
finish
print out[0]@4
#> = \{1, 2, 33, 4\}
print real
#> = 7.25$
