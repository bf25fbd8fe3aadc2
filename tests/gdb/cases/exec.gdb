# SPDX-License-Identifier: MIT
# From a second thread. The history then begins with the new program.
#run: -- ./family thread
catch exec
break after_exec
continue
#> Catchpoint 1 \(exec'd .*/family\)
continue
#> Breakpoint 2, after_exec
reverse-finish
#> after_exec\(\);
delete
reverse-continue
#> No more reverse-execution history
#> in _start
