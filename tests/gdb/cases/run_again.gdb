# SPDX-License-Identifier: MIT
# The program inherits nothing of the stub's, and `run` starts it as GDB says, with recording on.
#run: -- ./greeter first
continue
#> ^last=first greeting=\(null\) directory=.* blocked=0 descriptors=0$
set environment GREETING=hello
set cwd /
tbreak exit
run 'second word'
info record
#> Recorded [0-9]{4,} instructions
continue
#> ^last=second word greeting=hello directory=/ blocked=0 descriptors=0$
#> exited normally
