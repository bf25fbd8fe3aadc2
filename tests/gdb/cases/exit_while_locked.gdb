# SPDX-License-Identifier: MIT
# The only thread that runs ends the process: that is an exit, and not a lack of running threads.
#run: -- ./spin
tbreak spin
continue
set scheduler-locking on
jump *_exit
#> Inferior 1 .* exited
#! unwaited
