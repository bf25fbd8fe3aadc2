# SPDX-License-Identifier: MIT
"""For GDB: prints each frame of the current stack that has a name, with its file and offset.

The offset is that of the program counter or of the return address. Neither
depends on where the file was mapped, or on how a tool spells names.
"""
import os

import gdb  # type: ignore


def file_position(address: int) -> str:
    with open(f"/proc/{gdb.selected_inferior().pid}/maps") as maps:
        for line in maps:
            span, _, offset, *_, path = line.split()
            start, end = (int(bound, 16) for bound in span.split("-"))
            if start <= address < end:
                return f"{os.path.basename(path)} {address - start + int(offset, 16)}"
    raise LookupError(f"{address:#x} is not mapped")


frame = gdb.newest_frame()
while frame is not None:
    if frame.type() == gdb.NORMAL_FRAME and frame.name():
        print("frame", file_position(frame.pc()), frame.name())
    frame = frame.older()
