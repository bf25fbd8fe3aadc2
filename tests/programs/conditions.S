// SPDX-License-Identifier: MIT
// Each of the sixteen conditions.
#include "program.h"

// The condition is met once and missed once; the target is the next instruction both times.
.macro both condition, met, missed
	push \missed
	popfq
	j\condition 1f
1:	push \met
	popfq
from_\condition:
	j\condition to_\condition
to_\condition:
.endm

_start:
	both o, 0x800, 0        //= from_o -> to_o
	both no, 0, 0x800       //= from_no -> to_no
	both b, 1, 0            //= from_b -> to_b
	both ae, 0, 1           //= from_ae -> to_ae
	both e, 0x40, 0         //= from_e -> to_e
	both ne, 0, 0x40        //= from_ne -> to_ne
	both be, 0x40, 0        //= from_be -> to_be
	both a, 0, 1            //= from_a -> to_a
	both s, 0x80, 0         //= from_s -> to_s
	both ns, 0, 0x80        //= from_ns -> to_ns
	both p, 4, 0            //= from_p -> to_p
	both np, 0, 4           //= from_np -> to_np
	both l, 0x800, 0x880    //= from_l -> to_l
	both ge, 0x880, 0x80    //= from_ge -> to_ge
	both le, 0x8c0, 0x880   //= from_le -> to_le
	both g, 0x880, 0x40     //= from_g -> to_g
	quit 0                  //= exit 0
