# SPDX-License-Identifier: MIT
"""libbts's C interface, as bts/bts.h declares it."""

import contextlib
import ctypes
import mmap
import operator
import os
from collections.abc import Callable, Iterable, Sequence
from ctypes import (CFUNCTYPE, POINTER, Structure, c_bool, c_char_p, c_int, c_int64, c_size_t,
                    c_uint8, c_uint32, c_uint64, c_void_p)
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
NO_SEQUENCE = 2**64 - 1
_HUGE_PAGE_BYTES = 2 << 20

# A build tree and pip put the library beside this file. Debian's package uses the system's.
_beside = Path(__file__).with_name("libbts.so.0")
_library = ctypes.CDLL(str(_beside) if _beside.exists() else _beside.name)


def _fields(*groups: tuple[Any, str]) -> list[tuple[str, Any]]:
    return [(name, kind) for kind, names in groups for name in names.split()]


class Record(Structure):
    _fields_ = _fields((c_uint64, "sequence from_address to_address time_ns"),
                       (c_uint8, "type branch_kind gap_reason exact_place"), (c_uint32, "reserved"))


class Thread(Structure):
    _fields_ = _fields((c_size_t, "size"), (c_uint32, "id"), (c_int, "pid tid"),
                       (c_uint32, "source"), (c_char_p, "name"), (c_bool, "is_32_bit ended"))


class Mapping(Structure):
    _fields_ = _fields((c_size_t, "size"), (c_uint64, "start end file_offset image_offset"),
                       (c_char_p, "path"))


class Event(Structure):
    _fields_ = _fields((c_size_t, "size"), (c_uint64, "sequence"), (c_uint32, "type"),
                       (c_int, "tid"),
                       (c_uint64, "from_address to_address start end uncertain_since"),
                       (c_uint64, "fault_address"), (c_char_p, "path"),
                       (POINTER(Mapping), "mapping"), (c_void_p, "code crash_registers"),
                       (c_int, "signal signal_code wait_status"), (c_bool, "detached"))


class Moment(Structure):
    _fields_ = _fields((c_uint64, "ns earliest_ns latest_ns"))


class TimeSpent(Structure):
    _fields_ = _fields((c_size_t, "size"),
                       (c_uint64, "running_ns system_call_ns stopped_ns stalled_ns"))


class SystemCall(Structure):
    _fields_ = _fields((c_size_t, "size"), (c_uint64, "sequence start_ns end_ns"),
                       (c_int64, "result"), (c_uint64 * 6, "arguments"), (c_char_p, "name"),
                       (c_int, "number"), (c_bool, "is_32_bit has_returned"))


class SymbolOptions(Structure):
    _fields_ = _fields((c_size_t, "size"), (c_char_p, "sysroot"),
                       (POINTER(c_char_p), "debug_directories binaries"))


class SourceFrame(Structure):
    _fields_ = _fields((c_size_t, "size"), (c_char_p, "function file"), (c_uint64, "line"))


class Place(Structure):
    _fields_ = _fields((c_size_t, "size"), (c_uint64, "address"), (c_char_p, "module"),
                       (c_uint64, "file_offset load_bias"), (c_char_p, "function symbol"),
                       (c_uint64, "function_offset"), (POINTER(POINTER(SourceFrame)), "source"),
                       (c_bool, "has_load_bias ambiguous"))


class Clue(Structure):
    _fields_ = _fields((c_size_t, "size"), (c_char_p, "role"), (POINTER(Place), "at target"),
                       (c_uint64, "inline_depth sequence"))


class Diagnosis(Structure):
    _fields_ = _fields((c_size_t, "size"), (c_char_p, "kind"), (POINTER(POINTER(Clue)), "clues"),
                       (POINTER(POINTER(Place)), "stack"), (c_uint64, "address"),
                       (c_int, "signal"), (c_bool, "has_address is_crash"))


NoticeCallback = CFUNCTYPE(None, c_int, c_char_p, c_void_p)


class Options(Structure):
    _fields_ = _fields((c_size_t, "size"), (c_uint32, "source flags"),
                       (c_uint64, "ring_records watermark code_cache_bytes"),
                       (c_void_p, "writer context"), (NoticeCallback, "on_notice"))


class Stop(Structure):
    _fields_ = _fields((c_size_t, "size"), (c_int, "reason"), (c_uint32, "thread"),
                       (c_int, "pid tid signal child"), (c_uint64, "address"),
                       (c_int, "wait_status"))


class Run(Structure):
    _fields_ = _fields((c_size_t, "size"), (POINTER(c_char_p), "command failures"),
                       (c_uint32, "source"), (c_int, "pid"), (c_uint32, "end"),
                       (c_int, "wait_status"))


class Error(Exception):
    """A failure of libbts. `kind` is one of bts_error_code in lower case, such as "not_found"."""

    def __init__(self, kind: str, message: str, remedy: str, errno: int) -> None:
        super().__init__(kind, message, remedy, errno)
        self.kind, self.message, self.remedy, self.errno = kind, message, remedy, errno

    def __str__(self) -> str:
        return f"{self.message}; {self.remedy}" if self.remedy else self.message


def enumerator(names: str, value: int) -> str:
    """Names a value of a C enumeration, which a later library may have added to."""
    known = names.split()
    return known[value] if 0 <= value < len(known) else "unknown"


def get(result: Any, name: str, *arguments: Any) -> Any:
    """Calls bts_NAME, which returns a `result`."""
    return CFUNCTYPE(result)(("bts_" + name, _library))(*arguments)


def call(name: str, *arguments: Any) -> None:
    """Calls bts_NAME, and raises the error that it returns. A plain int is passed as a C int."""
    error = c_void_p(get(c_void_p, name, *arguments))
    if not error:
        return
    kind, errno = (get(c_int, part, error) for part in ("error_kind", "error_errno"))
    message, remedy = (text(get(c_char_p, part, error))
                       for part in ("error_message", "error_remedy"))
    get(None, "error_free", error)
    if kind == -1:
        raise MemoryError(message)
    kinds = """unknown system invalid_argument permission_denied unsupported busy limit_exceeded
               not_found not_stopped cannot_execute bad_format"""
    raise Error(enumerator(kinds, kind), message, remedy, errno)


class Handle:
    """Owns a bts_KIND, made by bts_KIND_VERB. It can be passed to call() until it is closed."""

    def __init__(self, kind: str, verb: str, *arguments: Any) -> None:
        self._kind = kind
        self._pointer = c_void_p()
        self._free = CFUNCTYPE(None, c_void_p)((f"bts_{kind}_free", _library))
        call(f"{kind}_{verb}", *arguments, ctypes.byref(self._pointer))

    @property
    def _as_parameter_(self) -> c_void_p:
        return self.checked()

    def checked(self) -> c_void_p:
        if not self._pointer:
            raise ValueError(f"the {self._kind} is closed")
        return self._pointer

    def close(self) -> None:
        self._free(self._pointer)
        self._pointer.value = None

    __del__ = close


def visit_each(name: str, kinds: Sequence[Any], visit: Callable[..., bool],
               *arguments: Any) -> None:
    """Calls a function whose visitor takes these `kinds` and says whether to go on."""
    raised: list[BaseException] = []

    # ctypes would print an exception and go on, which would leave the result short in silence.
    def guarded(*given: Any) -> bool:
        try:
            return visit(*given[:-1])
        except BaseException as exception:
            raised.append(exception)
            return False

    call(name, *arguments, CFUNCTYPE(c_bool, *kinds, c_void_p)(guarded), None)
    if raised:
        raise raised[0]


def collect(name: str, item: Any, convert: Callable[[Any], T], *arguments: Any) -> list[T]:
    """Calls a function that gives each `item` to a visitor."""
    found: list[T] = []

    def add(given: Any) -> bool:
        found.append(convert(given))
        return True

    visit_each(name, [item], add, *arguments)
    return found


def new_array(item: Any, count: int) -> Any:
    kind = item * count
    if ctypes.sizeof(kind) < _HUGE_PAGE_BYTES:
        return kind()
    # Faulting small pages in would take several times as long as filling them.
    memory = mmap.mmap(-1, ctypes.sizeof(kind), mmap.MAP_PRIVATE)
    with contextlib.suppress(OSError):  # The kernel may have no huge pages.
        memory.madvise(mmap.MADV_HUGEPAGE)
    return kind.from_buffer(memory)


def unsigned(value: int) -> c_uint64:
    """ctypes would wrap a number that does not fit."""
    if not 0 <= operator.index(value) < 2**64:
        raise ValueError(f"{value} is not from 0 to 2**64 - 1")
    return c_uint64(value)


def until_null(array: Any) -> list[Any]:
    """The items of an array that ends with NULL."""
    items: list[Any] = []
    while (item := array[len(items)]) or item == b"":
        items.append(item)
    return items


def text(raw: bytes | None) -> str:
    """Bytes that are no text survive as they do in Python's file names."""
    return os.fsdecode(raw or b"")


def c_string(word: str | os.PathLike[str]) -> bytes:
    raw = os.fsencode(word)
    if b"\0" in raw:
        raise ValueError("embedded null byte")
    return raw


def c_strings(words: Iterable[str | os.PathLike[str]]) -> Any:
    if isinstance(words, str):
        raise TypeError("give a list of strings, not one string")
    encoded = [*map(c_string, words), None]
    return (c_char_p * len(encoded))(*encoded)


def sized(kind: Callable[..., T], **fields: Any) -> T:
    """A struct with its `size` set."""
    return kind(size=ctypes.sizeof(kind), **fields)  # type: ignore[arg-type]
