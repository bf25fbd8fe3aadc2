# SPDX-License-Identifier: MIT
#run: -- ./family fork
set detach-on-fork off
catch fork
continue
#> Catchpoint 1 \(forked process
stepi
inferior 2
break in_child
continue
#> Breakpoint 2[.0-9]*, in_child
continue
#> Inferior 2 .* exited with code 03
inferior 1
continue
#> Inferior 1 .* exited with code 04
