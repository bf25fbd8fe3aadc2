# SPDX-License-Identifier: MIT
# A condition is evaluated in the stub if GDB can compile it, and in GDB otherwise.
#run: -- ./counter 2000
break tick if round % 1000 == 999 && counter > -1 && counter / 2 != 499
continue
#> ^Breakpoint 1, tick \(round=1999\)
info breakpoints
#> \(target evals\)
condition 1 round * 0.5 > 999.7
continue
#> ^Breakpoint 1, tick \(round=2000\)
delete
hbreak done
continue
#> ^Breakpoint 2, done
continue
#> exited with code 07
