# SPDX-License-Identifier: MIT
# Wherever a timer stops the program, GDB finds it in its own code, with its own stack.
#run: -- ./counter 1000000000000
tbreak tick
continue
handle SIGALRM nostop noprint nopass
call (int)ualarm(3000, 3000)
handle SIGALRM stop print nopass
set $stops = 0
while $stops < 100
  continue
  if $_any_caller_is("main", 1)
    set $stops = $stops + 1
  else
    backtrace
    quit 1
  end
end
print $stops
#> = 100$
info proc mappings
#> \[stack\]
#! memfd
