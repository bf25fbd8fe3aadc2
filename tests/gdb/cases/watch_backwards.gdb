# SPDX-License-Identifier: MIT
# A watchpoint says that it can't work in the history, and only there.
#run: -- ./counter
watch counter
continue
#> ^New value = 1$
stepi
echo backwards\n
#> ^backwards$
reverse-continue
#> watchpoint on 0x[0-9a-f]+ can't trigger in the history
#> in _start \(\)
