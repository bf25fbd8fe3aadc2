# SPDX-License-Identifier: MIT
#run: -- ./counter
break tick if round == 3
continue
print scale(1.5, 3)
#> = 4.5$
call tick(77)
print counter
#> = 77$
print (long)atol("12345")
#> = 12345$
set var limit = 3
delete
next
reverse-next
#> counter = round
reverse-next
#> in main|^main
record goto end
finish
#> in main|^main
break done
continue
print counter
#> = 3$
reverse-finish
#> done\(\);
continue
continue
#> exited with code 07
