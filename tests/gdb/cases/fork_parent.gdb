# SPDX-License-Identifier: MIT
# The child is let go, and trips over no breakpoint.
#run: -- ./family fork
break in_child
break in_parent
continue
#> Detaching after fork from child
#> Breakpoint 2, in_parent
continue
#> exited with code 04
