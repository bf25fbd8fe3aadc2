# SPDX-License-Identifier: MIT
# Recording starts by itself in a child that GDB follows, and in a new inferior after exec.
#run: -- ./family fork
set follow-fork-mode child
set follow-exec-mode new
tbreak in_child
continue
reverse-finish
#> main .*family.c:32$
record goto end
tbreak after_exec
continue
reverse-finish
#> main .*family.c:22$
