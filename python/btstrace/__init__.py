# SPDX-License-Identifier: MIT
"""Reads the branches that a program took, from a trace file or a live process.

>>> with btstrace.open("btstrace.bts") as trace:
...     thread = trace.threads[0]
...     newest = thread.records[0]
...     print(thread.locate(newest.from_address, newest.sequence).function)
"""

from ._native import Error
from ._session import Session, Stop, attach, launch
from ._times import Moment, SystemCall, Times, TimeSpent
from ._trace import (Clue, Diagnosis, Event, Place, Record, Records, SourceFrame, Thread, Trace,
                     TraceFile, open)

__all__ = [
    "Clue", "Diagnosis", "Error", "Event", "Moment", "Place", "Record", "Records", "Session",
    "SourceFrame", "Stop", "SystemCall", "Thread", "TimeSpent", "Times", "Trace", "TraceFile",
    "attach", "launch", "open",
]
