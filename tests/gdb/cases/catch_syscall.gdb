# SPDX-License-Identifier: MIT
#run: -- ./family fork
break main
continue
catch syscall wait4 exit_group
continue
#> Catchpoint 2 \(call to syscall wait4\)
printf "entry %d %d\n", $orig_rax, $rax
#> ^entry 61 -38$
continue
#> Catchpoint 2 \(returned from syscall wait4\)
print child_status >> 8
#> = 3$
reverse-continue
#> Breakpoint 1, main
record goto end
continue
#> Catchpoint 2 \(call to syscall exit_group\)
info record
#> \(0 gaps\)
set $rdi = 7
continue
#> exited with code 07
