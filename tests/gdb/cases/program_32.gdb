# SPDX-License-Identifier: MIT
#run: -- ./calls_32
break twice if value == 20
continue
#> twice \(value=20\)
print twice(4)
#> = 8$
delete
continue
#> SIGSEGV
print $eip
#> \) 0x0$
reverse-stepi
#> in fire
