# SPDX-License-Identifier: MIT
#run: -- ./outlived_main
break alone
continue
#> hit Breakpoint 1, alone
print status = 6
next
continue
#> exited with code 06
