/* SPDX-License-Identifier: MIT */
/* Where the labels of countdown.S lie, counting from its first instruction. */
#pragma once

#define CALL_SITE 0x10
#define AFTER_CALL 0x15
#define LOOP_BRANCH 0x20
#define EXIT_STATUS 0x41 /* The byte that the program exits with. */
#define WILD_JUMP 0x60
#define WORK 0x70
