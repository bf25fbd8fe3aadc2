# SPDX-License-Identifier: MIT
#! can't trigger
#run: -- ./counter
break main
continue
watch counter
#> ^Hardware watchpoint 2
continue
#> ^Old value = 0
#> ^New value = 1
#> ^tick \(round=1\)
condition 2 counter == 5
continue
#> ^New value = 5
delete
rwatch limit
continue
#> ^Value = 10
#> in main
delete
awatch counter
continue
#> ^New value = 6
delete
tbreak done
continue
awatch -l *(long *)($rbp + 8)
continue
#> ^Value =
#> in main|^main
delete
rwatch last_words
continue
#> ^farewell \(\)
delete
watch wide
#> ^Watchpoint
continue
#> ^New value = .*001
delete
continue
#> exited with code 07
