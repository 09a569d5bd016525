"""The calls and libraries that a hook defines. Most of a node's processes share one table."""

import copy
import functools
from dataclasses import dataclass, field

from gpuleak.journal.events import OUT_OF_MEMORY, CallType
from gpuleak.journal.fields import fields_of
from gpuleak.journal.libraries import Library, undescribed_library

LINE_START = rb"(?:call|library|may-keep-exports|error)\t"
"""A pattern for the lines that make up a table."""


@dataclass(eq=False)
class CallTable:
    """It never changes once it is made."""

    libraries: dict[str, Library] = field(default_factory=dict)
    call_types: dict[int, CallType] = field(default_factory=dict)
    damaged_lines: int = 0
    release_numbers: list[int] = field(default_factory=list)
    """Of the calls that give a handle back."""

    def library(self, name: str) -> Library:
        return self.libraries.get(name) or undescribed_library(name)

    def out_of_memory_results(self) -> list[int]:
        classes = (
            each for library in self.libraries.values() for each in library.error_classes.items()
        )
        return [result for (result, _), error_class in classes if error_class == OUT_OF_MEMORY]


EMPTY = CallTable()


@functools.lru_cache(maxsize=16)
def extended(earlier: CallTable, lines: bytes) -> CallTable:
    table = CallTable(
        copy.deepcopy(earlier.libraries), dict(earlier.call_types), earlier.damaged_lines
    )
    for fields in fields_of(lines):
        try:
            _add(table, fields)
        except ValueError:
            table.damaged_lines += 1
    table.release_numbers = [
        number & 0xFFFF
        for number, each in table.call_types.items()
        if each.action in ("release", "reclaim")
    ]
    return table


def _add(table: CallTable, fields: list[str]) -> None:
    def library(name: str) -> Library:
        return table.libraries.setdefault(name, table.library(name))

    match fields:
        case ["library", name, vendor, granule, chunk]:
            table.libraries[name] = Library(vendor, _size(granule), _size(chunk))
        case ["may-keep-exports", name]:
            library(name).may_keep_exports = True
        case ["error", name, result, error_class, action]:
            library(name).error_classes[int(result), action] = error_class
        case ["call", number, name, library_name, kind, action]:
            own = library(library_name)
            table.call_types[int(number)] = CallType(
                name,
                library_name,
                kind.replace("_", "-"),
                action.replace("_", "-"),
                own.granule_bytes,
                own.graph_chunk_bytes,
                own.may_keep_exports,
            )
        case _:
            raise ValueError(fields)


def _size(text: str) -> int:
    return min(max(int(text), 1), 1 << 40)
