# SPDX-License-Identifier: MIT
#run: -- ./threads_static
break hit if id == 3
continue
print mine
#> = 103$
