# SPDX-License-Identifier: MIT
#run: -- ./plugin_host ./libplugin.so
set breakpoint pending on
break plugin_entry
continue
#> ^Breakpoint 1, plugin_entry \(value=0\)
info sharedlibrary
#> Yes .*libplugin.so
next
print plugin_calls
#> = 42$
continue
#> ^Breakpoint 1, plugin_entry \(value=1\)
reverse-finish
#> sum \+= entry
record stop
delete
continue
#> exited with code 0125
