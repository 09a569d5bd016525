"""The store of native/ledger/, as Python calls it."""

import ctypes
import functools
import weakref
from collections.abc import Iterator
from ctypes import c_bool, c_int, c_int64, c_uint16, c_uint32, c_uint64, c_void_p
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuleak.journal.segments import Records
from gpuleak.system.installation import hook_path

# As in native/ledger/store.h.
MOST_NODES, PAGE_BYTES, UNPACKED, MOST_STEPS = 10, 2 << 20, 0xFFFF, 1 << 15
ALLOCATE, EXPORT, OPEN, RELEASE_ADDRESS, CREATE_EVENT, RELEASE_EVENT = range(1, 7)
_NODES, _KEPT_TABLES, _REPORT = 1, 11, 15
_REPORT_WIDTHS = (8, 4, 4, 3)


class Node(ctypes.Structure):
    _fields_ = (
        ("handle", c_uint64),
        ("size", c_int64),
        ("born", c_int64),
        ("next", c_uint32),
        ("space", c_uint16),
        ("shape", c_uint16),
    )


class Release(ctypes.Structure):
    _fields_ = (
        ("handle", c_uint64),
        ("stack", c_uint32),
        *((name, c_uint16) for name in ("space", "shape", "position", "was_swept")),
    )


class Stop(ctypes.Structure):
    _fields_ = (
        ("situation", c_uint64 * 4),
        *((name, c_uint32) for name in ("is_unknown_step", "ring", "is_moment_due")),
    )


class _Table(ctypes.Structure):
    _fields_ = (("items", c_void_p), ("bytes", c_uint64), ("room", c_uint64))


_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "init": (c_bool,),
    "free": (None,),
    "load": (c_bool, c_int, c_void_p, c_uint64),
    "report": (c_bool,),
    "set_process": (c_bool, c_uint32, c_int64, c_int64, c_bool, c_bool),
    "set_role": (None, c_uint32, c_uint32, c_uint32),
    "add_holding": (c_uint32, c_uint32, c_uint32, c_int64),
    "add_step": (c_uint32, c_void_p, c_uint32, c_int64, c_void_p, c_uint32),
    "forget_steps": (None,),
    "replay": (c_int64, c_void_p, c_int64, c_int64, c_bool, c_void_p),
    "sweep": (None, c_void_p, c_uint32),
    "count_unpacked": (None, c_uint32, c_uint64, c_int),
    "find_named": (c_uint32, c_uint32, c_uint64, c_uint64),
    "find_examples": (None, c_void_p),
    "take": (c_uint32, c_uint32, c_void_p),
    "last_release": (c_bool, c_uint32, c_uint64, c_void_p),
}


@functools.cache
def _library() -> ctypes.PyDLL:
    # Its calls are too short to be worth giving up the GIL for.
    library = ctypes.PyDLL(str(hook_path().with_name("libgpuleak_ledger.so")))
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(library, f"store_{name}")
        function.restype, function.argtypes = result, [c_void_p, *arguments]
    return library


def require(has_succeeded: int) -> None:
    if not has_succeeded:
        raise MemoryError


@dataclass(init=False, eq=False)
class Store:
    """Has a method for each exported function, without its prefix and its first argument."""

    def __init__(self) -> None:
        self._tables = (_Table * (_REPORT + 1))()
        for name in _SIGNATURES:
            function = getattr(_library(), f"store_{name}")
            setattr(self, name, functools.partial(function, self._tables))
        weakref.finalize(self, self.free).atexit = False
        require(self.init())

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name)

    def _bytes_of(self, table: int) -> bytes:
        return ctypes.string_at(self._tables[table].items, self._tables[table].bytes)

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (), list(map(self._bytes_of, range(_KEPT_TABLES)))

    def __setstate__(self, tables: list[bytes]) -> None:
        for table, content in enumerate(tables):
            require(self.load(table, content, len(content)))

    def nodes(self) -> Records:
        """A view that is good until the store next changes."""
        table = self._tables[_NODES]
        return np.frombuffer(
            (ctypes.c_char * table.bytes).from_address(table.items), np.dtype(Node)
        )

    def take_report(self) -> list[Iterator[tuple[int, ...]]]:
        """The changes of holdings, cohorts, steps and clocks since the last report."""
        require(self.report())
        figures, first, parts = memoryview(self._bytes_of(_REPORT)).cast("q").tolist(), 4, []
        for count, width in zip(figures, _REPORT_WIDTHS, strict=False):
            part = iter(figures[first : first + count * width])
            parts.append(zip(*[part] * width, strict=False))
            first += count * width
        return list(parts)
