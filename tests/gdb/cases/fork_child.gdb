# SPDX-License-Identifier: MIT
#run: -- ./family fork
set follow-fork-mode child
break in_child
break after_exec
continue
#> Breakpoint 1[.0-9]*, in_child
continue
#> is executing new program: .*/family
#> Breakpoint 2[.0-9]*, after_exec
continue
#> exited with code 03
