"""Turns addresses into functions, files and lines."""

import ctypes
import functools
import os
from typing import Any, NamedTuple

from gpuleak.journal.debug_files import open_symbols
from gpuleak.journal.definitions import Address, LoadedModule


class Location(NamedTuple):
    function: str | None = None
    file: str | None = None
    line: int | None = None


class Symbolizer:
    def __init__(self) -> None:
        self._tables: dict[LoadedModule, Any] = {}
        self._known: dict[Address, list[Location]] = {}

    def locate(self, address: Address) -> list[Location]:
        """One location for each inlined function, innermost first, and at least one."""
        if address not in self._known:
            self._known[address] = self._look_up(address) or [Location()]
        return self._known[address]

    def is_unreadable(self, module: LoadedModule) -> bool:
        """Whether the file is gone or is no longer the one that the job loaded."""
        return self._table(module) is None

    def load(self, module: LoadedModule, pid: int | None) -> None:
        """While the process lives, because a container's files are seen only through it."""
        self._table(module, f"/proc/{pid}/root" if pid else "")

    def _table(self, module: LoadedModule, root: str = "") -> Any:
        if module not in self._tables:
            self._tables[module] = open_symbols(module, root)
        return self._tables[module]

    def _look_up(self, address: Address) -> list[Location]:
        module = address.module
        if module is None or (table := self._table(module)) is None:
            return []
        # One byte back is inside the call; the return address may belong to the next line.
        call_offset = address.offset - 1 - module.first_address
        return [
            Location(
                _demangle(match.symbol) if match.symbol not in ("", "?") else None,
                os.path.normpath(match.full_path) if match.full_path and match.line else None,
                match.line or None,
            )
            for match in (table.lookup(call_offset) if 0 <= call_offset < 2**32 else ())
        ]


@functools.cache
def _cxx_runtime() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libstdc++.so.6")
    except OSError:
        return None


def _demangle(name: str) -> str:
    if not name.startswith("_Z") or (runtime := _cxx_runtime()) is None:
        return name
    demangle = runtime["__cxa_demangle"]
    demangle.restype = ctypes.c_void_p
    if not (text := demangle(name.encode(), None, None, None)):
        return name
    try:
        return ctypes.string_at(text).decode(errors="replace")
    finally:
        ctypes.CDLL(None).free(ctypes.c_void_p(text))
