# SPDX-License-Identifier: MIT
# GDB is told when the only thread that it resumed has ended.
#run: -- ./threads
tbreak hit if id == 1
continue
set scheduler-locking on
continue
#> No unwaited-for children left
thread 1
set scheduler-locking off
continue
#> exited normally
