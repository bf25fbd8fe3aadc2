# SPDX-License-Identifier: GPL-2.0
obj-m := ptrace_bts.o
ptrace_bts-y := $(addprefix kernel/, \
	descriptor.o hardware.o hook.o insn.o main.o requests.o config.o ring.o slot.o stop.o \
	tracee.o trap.o user.o watch.o)
