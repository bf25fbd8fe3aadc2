# SPDX-License-Identifier: MIT
# One thread stands at a breakpoint, and steps back, while the other runs and is recorded.
#run: --last 1000 -iex 'set non-stop on' -- ./spin
tbreak spin
continue
#> hit Temporary breakpoint 1, spin
#! Could not read registers
info threads
#> ^\* 1 .* spin \(\)
#> ^  2 .*\(running\)
reverse-finish
#> spin\(\);
record goto end
tbreak released
set var spinning = 0
continue
#> Thread 2 .* hit Temporary breakpoint 2, released
thread 2
reverse-finish
#> released\(\);
record stop
continue
#> exited with code 011
