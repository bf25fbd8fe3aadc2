# SPDX-License-Identifier: MIT
"""When a thread did what it did. All times are those of time.monotonic_ns()."""

import ctypes
from ctypes import POINTER, byref, c_int64, c_size_t, c_uint64
from typing import Any, NamedTuple

from . import _native as native
from ._native import Handle, text, unsigned


class Moment(NamedTuple):
    """An estimate, and the bounds within which the truth lies."""

    ns: int
    earliest_ns: int
    latest_ns: int  # 2**64 - 1 if it is not known.


class TimeSpent(NamedTuple):
    running_ns: int
    system_call_ns: int
    stopped_ns: int  # For its tracer, a debugger or job control.
    stalled_ns: int  # With no CPU, or in a page fault.


class SystemCall(NamedTuple):
    """A call that came just before record `sequence`."""

    sequence: int
    name: str
    number: int
    arguments: tuple[int, ...]
    result: int | None  # The errno negated, for a failure; None if it had not returned by `end_ns`.
    start_ns: int
    end_ns: int


def _system_call(pointer: Any) -> SystemCall:
    raw = pointer.contents
    return SystemCall(raw.sequence, text(raw.name), raw.number, tuple(raw.arguments),
                      raw.result if raw.has_returned else None, raw.start_ns, raw.end_ns)


class Times:
    """What a thread had when this was taken. It may outlive its trace."""

    def __init__(self, times: Handle) -> None:
        self._times = times

    def of(self, sequence: int) -> Moment:
        """When a record was made."""
        raw = self.buffer(range(sequence, sequence + 1))[0]
        return Moment(raw.ns, raw.earliest_ns, raw.latest_ns)

    def buffer(self, sequences: range) -> "ctypes.Array[native.Moment]":
        """The moments of many records, such as Records.sequences, for `numpy.asarray`."""
        array: ctypes.Array[native.Moment] = native.new_array(native.Moment, len(sequences))
        if sequences:
            unsigned(sequences[-1])
            native.call("times_read", self._times, unsigned(sequences[0]), c_int64(sequences.step),
                        array, c_size_t(len(sequences)))
        return array

    def sequence_at(self, time_ns: int) -> int:
        """The first record that was made later."""
        sequence = c_uint64()
        native.call("times_sequence_at", self._times, unsigned(time_ns), byref(sequence))
        return sequence.value

    def spent(self, first: int, last: int) -> TimeSpent:
        """From one record to a later one."""
        raw = native.sized(native.TimeSpent)
        native.call("times_spent", self._times, unsigned(first), unsigned(last), byref(raw))
        return TimeSpent(raw.running_ns, raw.system_call_ns, raw.stopped_ns, raw.stalled_ns)

    def system_calls(self, first: int = 0, end: int = native.NO_SEQUENCE) -> list[SystemCall]:
        """Those whose `sequence` is at least `first` and less than `end`, oldest first."""
        return native.collect("times_system_calls", POINTER(native.SystemCall), _system_call,
                              self._times, unsigned(first), unsigned(end))
