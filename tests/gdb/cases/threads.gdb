# SPDX-License-Identifier: MIT
# No hit is lost or counted twice, and a new thread's history reaches back to its start.
#run: -- ./threads
break hit if id == 2
continue
#> hit Breakpoint 1, hit \(id=2\)
info threads
#> ^\* 2 +Thread [0-9.]+ "work<&>" +hit
print mine
#> = 102$
thread apply 1 print mine
#> = -1$
tbreak prepare thread 2
set scheduler-locking on
reverse-continue
#> Temporary breakpoint 2, prepare
record stop
set scheduler-locking off
delete
break done
continue
print hits
#> = 100$
delete
break hit
ignore $bpnum 1000
run
#> exited normally
info breakpoints
#> already hit 100 times
