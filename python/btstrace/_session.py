# SPDX-License-Identifier: MIT
"""Tracing live processes."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from ctypes import byref, c_bool, c_int, c_size_t, c_uint64, create_string_buffer
from typing import Any, NamedTuple

from . import _native as native
from ._native import Handle, enumerator, text
from ._trace import SOURCES, Path, Trace

_RESTORE_SIGNALS = 16  # As subprocess does.
_STOP_REASONS = """signal breakpoint watchpoint stepped interrupted cloned forked vforked vfork_done
                   executed exited"""
_REGISTERS = """r15 r14 r13 r12 rbp rbx r11 r10 r9 r8 rax rcx rdx rsi rdi orig_rax rip cs eflags rsp
                ss fs_base gs_base ds es fs gs""".split()


class Stop(NamedTuple):
    """Unless its reason is "exited", the thread stays stopped until it is resumed."""

    reason: str
    thread: int  # Its Thread.id.
    pid: int
    tid: int
    signal: int
    wait_status: int


class Session(Trace):
    """A traced process with its threads and descendants; see launch() and attach().

    The kernel binds it to the thread that made it. Closing it kills what was launched, and
    detaches from what was attached to. What could not be traced is told as a RuntimeWarning.
    """

    def __init__(self, start: Callable[[Any], Handle], source: str, last: int) -> None:
        if source not in SOURCES.split():
            raise ValueError(f"the source {source!r} is not one of: {SOURCES}")
        if not 0 < last < 2**64:
            raise ValueError(f"cannot keep {last} records")
        notices: list[str] = []
        self._notices = notices
        self._on_notice = native.NoticeCallback(
            lambda level, said, _context: notices.append(text(said)) if level > 0 else None)
        options = native.sized(native.Options, source=SOURCES.split().index(source),
                               flags=_RESTORE_SIGNALS, ring_records=last, on_notice=self._on_notice)
        super().__init__("session", start(byref(options)), None)
        self.pid: int = native.get(c_int, "session_pid", self._owner)
        self._command = native.c_strings([])
        self._wait_status: int | None = None
        self._warn()

    @property
    def finished(self) -> bool:
        return bool(native.get(c_bool, "session_finished", self._owner.checked()))

    def run(self) -> int | None:
        """Resumes all threads, and passes on signals until none is left.

        Returns the first process's wait status; None if it was detached from.
        """
        self.resume_all()
        while not self.finished:
            stop = self.wait()
            try:
                if stop.reason != "exited":
                    self.resume(stop.tid, stop.signal)
            except native.Error as error:
                if error.kind != "not_found":  # It was killed, and will report its exit.
                    raise
        return self._wait_status

    def wait(self) -> Stop:
        """Blocks until a thread stops. Ctrl-C and other signal handlers can interrupt it."""
        raw = native.sized(native.Stop, reason=-1)
        while raw.reason == -1:
            self._call("wait_once", byref(raw))
        stop = Stop(enumerator(_STOP_REASONS, raw.reason), raw.thread, raw.pid, raw.tid, raw.signal,
                    raw.wait_status)
        if stop.reason == "exited" and stop.tid == self.pid:
            self._wait_status = stop.wait_status
        return stop

    def resume(self, tid: int, signal: int = 0) -> None:
        self._call("resume", tid, signal)

    def resume_all(self) -> None:
        self._call("resume_all")

    def step(self, tid: int, signal: int = 0) -> None:
        self._call("step", tid, signal)

    def interrupt(self, tid: int) -> None:
        self._call("interrupt", tid)

    def detach(self) -> None:
        """Leaves every process running natively. The records stay readable."""
        self._call("detach", 0)

    def add_breakpoint(self, tid: int, address: int) -> None:
        self._call("add_breakpoint", tid, c_uint64(address))

    def remove_breakpoint(self, tid: int, address: int) -> None:
        self._call("remove_breakpoint", tid, c_uint64(address))

    def registers(self, tid: int) -> dict[str, int]:
        values = (c_uint64 * len(_REGISTERS))()
        self._call("get_registers", tid, values)
        return dict(zip(_REGISTERS, values))

    def read_memory(self, tid: int, address: int, size: int) -> bytes:
        """As many of the bytes as can be read."""
        data, count = create_string_buffer(size), c_size_t()
        self._call("read_memory", tid, c_uint64(address), data, c_size_t(size), byref(count))
        return data.raw[:count.value]

    def write_memory(self, tid: int, address: int, data: bytes | bytearray | memoryview) -> None:
        raw = memoryview(data).tobytes()
        self._call("write_memory", tid, c_uint64(address), raw, c_size_t(len(raw)))

    def save(self, path: Path) -> None:
        """Writes what the rings hold now to a trace file."""
        self._call("checkpoint")
        exited, snapshot = 1, 3
        run = native.sized(native.Run, pid=self.pid, command=self._command,
                           source=native.get(c_int, "session_source", self._owner),
                           end=snapshot if self._wait_status is None else exited,
                           wait_status=self._wait_status or 0)
        writer = Handle("writer", "create", native.c_string(path))
        native.call("writer_save", writer, self._pointer())
        native.call("writer_describe", writer, byref(run))
        native.call("writer_finish", writer)

    def _call(self, name: str, *arguments: Any) -> None:
        self._forget_names()  # They are those of a moment that is about to pass.
        native.call("session_" + name, self._owner.checked(), *arguments)
        self._warn()

    def _warn(self) -> None:
        while self._notices:
            warnings.warn(self._notices.pop(0), RuntimeWarning, stacklevel=4)


def launch(command: Sequence[Path], *, environment: Mapping[str, str] | None = None,
           source: str = "auto", last: int = 65536) -> Session:
    """Starts a program, stopped at its first instruction. Each thread keeps its `last` records."""
    words = native.c_strings(command)
    variables = None if environment is None else native.c_strings(
        f"{name}={value}" for name, value in environment.items())
    session = Session(lambda options: Handle("session", "launch", words, variables, options),
                      source, last)
    session._command = words
    return session


def attach(pid: int, *, source: str = "auto", last: int = 65536) -> Session:
    """Stops a running process, and traces it from here on."""
    return Session(lambda options: Handle("session", "attach", pid, options), source, last)
