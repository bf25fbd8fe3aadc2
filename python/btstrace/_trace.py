# SPDX-License-Identifier: MIT
"""Threads, their records and events, and the code that they ran."""

import ctypes
import operator
import os
from collections.abc import Iterable, Iterator, Sequence
from ctypes import POINTER, byref, c_bool, c_char_p, c_int64, c_size_t, c_uint64, c_void_p
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar, overload

from . import _native as native
from ._native import Handle, enumerator, text, unsigned
from ._times import Times

Path = str | os.PathLike[str]
Self = TypeVar("Self", bound="Trace")

SOURCES = "auto translate hardware trap step"
_RECORD_TYPES = "gap branch arrives departs"
_BRANCH_KINDS = "unknown conditional jump indirect_jump call indirect_call return"
_GAP_REASONS = """unknown overwritten restartable_sequence corrupted source_lost untraceable
                  damaged_file schedule_lost"""
_EVENT_TYPES = """thread_started thread_ended signal_delivered signal_returned pc_moved rseq_aborted
                  program_executed code_mapped code_unmapped code_saved"""
_BATCH_RECORDS = 4096


class Record(NamedTuple):
    """A branch, a gap, or a thread's getting or leaving a CPU. Fields of other types are 0."""

    sequence: int
    type: str  # "branch", "gap", "arrives" or "departs".
    from_address: int
    to_address: int
    kind: str  # Of a branch, such as "call"; for a gap, its reason.
    time_ns: int


class Event(NamedTuple):
    """What happened just before record `sequence`. bts/bts.h says which fields a type sets."""

    sequence: int
    type: str
    from_address: int
    to_address: int
    start: int
    end: int
    path: str
    tid: int
    signal: int
    fault_address: int
    wait_status: int
    detached: bool


class SourceFrame(NamedTuple):
    function: str
    file: str
    line: int


class Place(NamedTuple):
    """An address with the code that it held."""

    address: int
    module: str | None
    function: str | None
    function_offset: int
    load_bias: int | None
    source: tuple[SourceFrame, ...]  # The innermost inlined function first.
    ambiguous: bool


class Clue(NamedTuple):
    role: str
    at: Place | None
    target: Place | None
    sequence: int | None


class Diagnosis(NamedTuple):
    """Why a thread ended. bts/diagnosis.hpp lists the kinds and the roles."""

    kind: str
    is_crash: bool
    signal: int
    address: int | None
    clues: tuple[Clue, ...]
    stack: tuple[Place, ...]  # Innermost first.


def _record(raw: Any) -> Record:
    which = enumerator(_RECORD_TYPES, raw.type)
    kind = (enumerator(_BRANCH_KINDS, raw.branch_kind) if which == "branch"
            else enumerator(_GAP_REASONS, raw.gap_reason) if which == "gap" else "")
    return Record(raw.sequence, which, raw.from_address, raw.to_address, kind, raw.time_ns)


def _event(pointer: Any) -> Event:
    raw = pointer.contents
    return Event(raw.sequence, enumerator(_EVENT_TYPES, raw.type), raw.from_address, raw.to_address,
                 raw.start, raw.end, text(raw.mapping.contents.path if raw.mapping else raw.path),
                 raw.tid, raw.signal, raw.fault_address, raw.wait_status, raw.detached)


def _place(pointer: Any) -> Place:
    raw = pointer.contents
    frames = (frame.contents for frame in native.until_null(raw.source))
    return Place(raw.address, text(raw.module) or None, text(raw.function) or None,
                 raw.function_offset, raw.load_bias if raw.has_load_bias else None,
                 tuple(SourceFrame(text(f.function), text(f.file), f.line) for f in frames),
                 raw.ambiguous)


def _clue(pointer: Any) -> Clue:
    raw = pointer.contents
    return Clue(text(raw.role), _place(raw.at) if raw.at else None,
                _place(raw.target) if raw.target else None,
                None if raw.sequence == native.NO_SEQUENCE else raw.sequence)


class Records(Sequence[Record]):
    """What a thread held when this was taken; index 0 is the newest. It may outlive its trace."""

    def __init__(self, history: Handle, indices: range) -> None:
        self._history = history
        self._indices = indices

    def __len__(self) -> int:
        return len(self._indices)

    @overload
    def __getitem__(self, index: int) -> Record: ...

    @overload
    def __getitem__(self, index: slice) -> "Records": ...

    def __getitem__(self, index: int | slice) -> "Record | Records":
        if isinstance(index, slice):
            return Records(self._history, self._indices[index])
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError("record index out of range")
        return _record(self[index:][:1].buffer()[0])

    def __iter__(self) -> Iterator[Record]:
        for first in range(0, len(self), _BATCH_RECORDS):
            yield from map(_record, self[first:first + _BATCH_RECORDS].buffer())

    @property
    def sequences(self) -> range:
        """The sequence number of each."""
        newest = sum(native.get(c_uint64, part, self._history)
                     for part in ("history_oldest", "history_size")) - 1
        indices = self._indices
        return range(newest - indices.start, newest - indices.stop, -indices.step)

    def buffer(self) -> "ctypes.Array[native.Record]":
        """A copy, as an array of C's bts_record, for `numpy.asarray` or `memoryview`."""
        indices = self._indices
        array: ctypes.Array[native.Record] = native.new_array(native.Record, len(indices))
        step = indices.step if len(indices) > 1 else 1  # Any other might not fit.
        native.call("history_read_every", self._history, c_uint64(indices.start), c_int64(step),
                    array, c_size_t(len(indices)), byref(c_size_t()))
        return array


@dataclass(frozen=True)
class Thread:
    """`id` counts a trace's threads from 0, since the kernel reuses a `tid`."""

    id: int
    pid: int
    tid: int
    name: str
    source: str
    ended: bool
    _trace: "Trace" = field(repr=False)

    @property
    def records(self) -> Records:
        history = Handle("history", "open", self._trace._pointer(), self.id)
        return Records(history, range(native.get(c_uint64, "history_size", history)))

    @property
    def events(self) -> list[Event]:
        """Oldest first."""
        return native.collect("trace_events", POINTER(native.Event), _event,
                              self._trace._pointer(), self.id)

    @property
    def times(self) -> Times:
        """Raises an Error of kind "not_found" if the trace has none."""
        return Times(Handle("times", "open", self._trace._pointer(), self.id))

    def timeline(self, sequence: int | None = None, *,
                 backwards: bool = False) -> Iterator[Record | Event]:
        """Records and events as they happened, from the first whose number is at least `sequence`.

        Or, `backwards`, all that came before that one. The default is the whole. It is read as it
        is asked for, so don't let a session run meanwhile.
        """
        start: int | None = sequence
        if start is None:
            start = native.NO_SEQUENCE if backwards else 0
        while start is not None:
            items, start = self._timeline_batch(start, backwards)
            yield from items

    def _timeline_batch(self, start: int,
                        backwards: bool) -> tuple[list[Record | Event], int | None]:
        """All the items of some sequence numbers, and the start of the next batch, if any."""
        items: list[Record | Event] = []
        next_start = None

        def add(record: Any, event: Any) -> bool:
            nonlocal next_start
            item: Record | Event = _record(record.contents) if record else _event(event)
            if len(items) >= _BATCH_RECORDS and item.sequence != items[-1].sequence:
                next_start = item.sequence + 1 if backwards else item.sequence
                return False
            items.append(item)
            return True

        native.visit_each("trace_timeline", [POINTER(native.Record), POINTER(native.Event)], add,
                          self._trace._pointer(), self.id, unsigned(start), c_bool(backwards))
        return items, next_start

    def find(self, location: str) -> list[Place]:
        """The addresses of a function or of "FILE:LINE", in the code that the thread has last."""
        return native.collect("resolver_find", POINTER(native.Place), _place,
                              self._trace._resolver(), self.id, native.c_string(location))

    def locate(self, address: int, sequence: int) -> Place:
        """What `address` held for the record or event with that sequence number."""
        place = POINTER(native.Place)()
        native.call("resolver_locate", self._trace._resolver(), self.id, unsigned(sequence),
                    unsigned(address), byref(place))
        return _place(place)

    def stack(self, sequence: int | None = None) -> list[Place]:
        """Just before a record, or after the newest; innermost first."""
        moment = unsigned(native.NO_SEQUENCE if sequence is None else sequence)
        return native.collect("resolver_stack", POINTER(native.Place), _place,
                              self._trace._resolver(), self.id, moment)

    def diagnose(self) -> Diagnosis:
        """Why the thread ended or, if it has not, where it is."""
        found = POINTER(native.Diagnosis)()
        native.call("resolver_diagnose", self._trace._resolver(), self.id, byref(found))
        raw = found.contents
        return Diagnosis(text(raw.kind), raw.is_crash, raw.signal,
                         raw.address if raw.has_address else None,
                         tuple(map(_clue, native.until_null(raw.clues))),
                         tuple(map(_place, native.until_null(raw.stack))))


class Trace:
    """What a file and a session have in common. Use one from one thread at a time."""

    def __init__(self, kind: str, owner: Handle, symbols: native.SymbolOptions | None) -> None:
        self._kind = kind
        self._owner = owner
        self._symbols = symbols
        self._names: Handle | None = None

    @property
    def threads(self) -> list[Thread]:
        def convert(pointer: Any) -> Thread:
            raw = pointer.contents
            return Thread(raw.id, raw.pid, raw.tid, text(raw.name), enumerator(SOURCES, raw.source),
                          raw.ended, self)

        return native.collect("trace_threads", POINTER(native.Thread), convert, self._pointer())

    @property
    def warnings(self) -> list[str]:
        """Of binaries that are missing or have changed. Ask after looking up names."""
        return native.collect("resolver_warnings", c_char_p, text, self._resolver())

    def close(self) -> None:
        self._forget_names()
        self._owner.close()

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def _pointer(self) -> c_void_p:
        return c_void_p(native.get(c_void_p, f"{self._kind}_trace", self._owner.checked()))

    def _resolver(self) -> Handle:
        if self._names is None:
            options = None if self._symbols is None else byref(self._symbols)
            self._names = Handle("resolver", "create", self._pointer(), options)
        return self._names

    def _forget_names(self) -> None:
        if self._names is not None:
            self._names.close()
        self._names = None


class TraceFile(Trace):
    """A saved trace; see open()."""

    def __init__(self, path: Path, symbols: native.SymbolOptions) -> None:
        super().__init__("file", Handle("file", "open", native.c_string(path)), symbols)
        run = native.sized(native.Run)
        native.call("file_run", self._owner, byref(run))
        self.command: list[str] = [*map(text, native.until_null(run.command))]
        self.failures: list[str] = [*map(text, native.until_null(run.failures))]
        self.pid: int = run.pid
        self.end: str = enumerator("unknown exited detached snapshot", run.end)
        self.wait_status: int = run.wait_status

    @property
    def damage(self) -> list[str]:
        """What is damaged or missing. Records are checked as they are read, so ask afterwards."""
        return native.collect("file_damage", c_char_p, text, self._owner.checked())


def open(path: Path, *, sysroot: Path = "", debug_directories: Iterable[Path] = (),
         binaries: Iterable[Path] = ()) -> TraceFile:
    """Opens a trace file. The options say where to look for the binaries that ran."""
    return TraceFile(path, native.sized(native.SymbolOptions, sysroot=native.c_string(sysroot),
                                        debug_directories=native.c_strings(debug_directories),
                                        binaries=native.c_strings(binaries)))
