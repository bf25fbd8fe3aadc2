# SPDX-License-Identifier: MIT
# From a second thread, while the first sleeps in a call.
#run: -- ./family thread
catch syscall execve
continue
#> Catchpoint 1 \(call to syscall execve\)
continue
#> is executing new program
#> Catchpoint 1 \(returned from syscall execve\)
delete
catch syscall
continue
#> Catchpoint 2 \(call to syscall brk\)
delete
continue
#> exited with code 03
