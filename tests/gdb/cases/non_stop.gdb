# SPDX-License-Identifier: MIT
# One thread stands at a breakpoint, and steps back, while the other runs.
#run: -iex 'set non-stop on' -- ./spin
tbreak spin
continue
#> hit Temporary breakpoint 1, spin
info threads
#> ^\* 1 .* spin \(\)
#> ^  2 .*\(running\)
reverse-finish
#> in main
record stop
set var spinning = 0
continue
#> exited with code 011
