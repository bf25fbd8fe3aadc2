# SPDX-License-Identifier: MIT
#run: -- ./outlived_main
break alone
tbreak outlived_main.c:22
continue
#> pthread_exit
set scheduler-locking on
continue
#> No unwaited-for children left
thread 2
set scheduler-locking off
continue
#> Breakpoint 1, alone
print status = 6
next
continue
#> exited with code 06
