# SPDX-License-Identifier: MIT
# Calling the function that the thread is about to enter hides that call, and nothing before it.
#run: -- ./counter
break *tick
continue
return
continue
delete
call tick(77)
record function-call-history -
#> ^[0-9]+.main$
#> ^[0-9]+.tick$
#> ^[0-9]+.main$
#! \?\?$
