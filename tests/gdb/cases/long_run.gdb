# SPDX-License-Identifier: MIT
# 300 million branches between two stops, which only full traced speed gets through in time. The
# ring wraps, and what is left is whole.
#run: --last 4096 -- ./counter 100000000
break main
continue
info record
break done
continue
#> ^Breakpoint 2, done
info record
#> Buffer size: 96kB
#> Recorded [0-9]{5} instructions .*\(0 gaps\)
tbreak tick
reverse-continue
#> ^Temporary breakpoint 3, tick
