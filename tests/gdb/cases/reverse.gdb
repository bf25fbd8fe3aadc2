# SPDX-License-Identifier: MIT
# From a crash with no useful stack, back through the calls that led there.
#run: -- ./calls
monitor source
continue
#> received signal SIGSEGV
#> ^0x0+ in \?\?
reverse-stepi
#> in fire \(\)
record function-call-history -
#> [0-9]+.accumulate$
#> [0-9]+.twice$
#> [0-9]+.accumulate$
#> [0-9]+.main$
record instruction-history
#> <fire\+[0-9]+>:.call +\*%r
break twice
reverse-continue
#> ^Breakpoint 1, twice
backtrace
#> ^#1 .* accumulate
#> ^#2 .* main .*calls.c:20$
reverse-continue
backtrace
#> ^#2 .* main .*calls.c:19$
reverse-step
#> ^accumulate
delete
reverse-continue
#> No more reverse-execution history
#> ^_start
info record
#> \(0 gaps\)
