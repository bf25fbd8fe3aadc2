# SPDX-License-Identifier: MIT
# Runs a program, and prints the address of each frame that is on its stack when it stops.
set debuginfod enabled off
set debug-file-directory /nonexistent
set auto-load off
set backtrace past-main on
handle SIGUSR1 nostop noprint pass
define frames
python
frame = gdb.newest_frame()
while frame:
    if frame.type() == gdb.NORMAL_FRAME:
        print("frame %x" % frame.pc())
    frame = frame.older()
end
end
