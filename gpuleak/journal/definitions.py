"""A journal's definitions: the calls, devices, modules and stacks that its records refer to."""

import re
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from gpuleak.journal import call_table
from gpuleak.journal.call_table import CallTable
from gpuleak.journal.events import CallType
from gpuleak.journal.fields import fields_of
from gpuleak.system.journal_status import open_in_journal
from gpuleak.system.log import ignoring

_RUNS_OF_LINES = re.compile(rb"((?:%s.*\n)+)|((?:(?!%s).*\n)+)" % ((call_table.LINE_START,) * 2))
"""Either a table's lines, or the others."""


class LoadedModule(NamedTuple):
    """A program or library as one process had it loaded."""

    path: str
    identity: str
    """Tells its file from another build's: a build id, or size:hash for a module without one."""
    first_address: int
    version: str


class PythonLine(NamedTuple):
    function: str
    file: str
    line: int


class Address(NamedTuple):
    """A native frame, before it has a name."""

    module: LoadedModule | None
    offset: int
    """Where the return address lies, as the module's own file counts."""


@dataclass
class Definitions:
    """All that one process has defined so far, and the place to read on from."""

    program: str = ""
    settings: dict[str, str] = field(default_factory=dict)
    table: CallTable = call_table.EMPTY
    marks: dict[int, CallType] = field(default_factory=dict)
    devices: dict[int, str] = field(default_factory=dict)
    vendors: dict[str, str] = field(default_factory=dict)
    """Of those devices, by name."""
    modules: dict[int, LoadedModule] = field(default_factory=dict)
    python_lines: dict[int, PythonLine] = field(default_factory=dict)
    stacks: dict[int, tuple[Address | PythonLine, ...]] = field(default_factory=dict)
    keepers: dict[int, tuple[str, ...]] = field(default_factory=dict)
    """By stack: what its blocks hold, and the steps that lead to them. Empty if taken back."""
    gaps: dict[tuple[str, str], None] = field(default_factory=dict)
    observed: tuple[int, str] | None = None
    """For a process that is only watched: its pid here, and why it has no hook."""
    counts_work: bool = False
    has_guards: bool = False
    """Whether the hook found the board, and can reclaim."""
    damaged_lines: int = 0
    _read_bytes: int = 0
    _frames: dict[tuple[str, str], Address | PythonLine] = field(default_factory=dict)
    """Stacks have most of their frames in common."""

    @property
    def call_types(self) -> dict[int, CallType]:
        return self.table.call_types

    @property
    def is_damaged(self) -> bool:
        return bool(self.damaged_lines or self.table.damaged_lines)

    def read_more(self, journal: Path) -> None:
        content = b""
        with ignoring(OSError), open_in_journal(journal / "definitions") as file:
            file.seek(self._read_bytes)
            content = file.read() or b""
        self._read_bytes += (end := content.rfind(b"\n") + 1)
        for table_lines, lines in _RUNS_OF_LINES.findall(content, 0, end):
            if table_lines:
                self.table = call_table.extended(self.table, table_lines)
            for fields in fields_of(lines):
                try:
                    self._add(fields)
                except ValueError:
                    self.damaged_lines += 1

    def class_of(self, call_type: CallType, result: int) -> str:
        """What a failed call's result means."""
        return self.table.library(call_type.library).class_of(result, call_type.action)

    def _stack(self, places: list[str], offsets: list[str]) -> tuple[Address | PythonLine, ...]:
        try:
            return tuple(map(self._frames.__getitem__, zip(places, offsets, strict=True)))
        except KeyError:
            pairs = zip(places, offsets, strict=True)
            return tuple(self._frames.get(pair) or self._frame(*pair) for pair in pairs)

    def _frame(self, place: str, offset: str) -> Address | PythonLine:
        line, module = self.python_lines.get(int(place)), self.modules.get(int(place))
        frame = line or Address(module, int(offset))
        if line or module:
            self._frames[place, offset] = frame
        return frame

    def _add(self, fields: list[str]) -> None:
        match fields:
            case ["stack", number, *figures]:
                self.stacks[int(number)] = self._stack(figures[::2], figures[1::2])
            case ["program", path]:
                self.program = path
            case ["counts-work"]:
                self.counts_work = True
            case ["guards"]:
                self.has_guards = True
            case ["setting", entry]:
                name, _, value = entry.partition("=")
                self.settings[name] = value
            case ["mark", number, name]:
                self.marks[int(number)] = CallType(name, "gpuleak", "mark", "set")
            case ["device", number, library_name, name]:
                self.devices[int(number)] = name
                self.vendors[name] = self.table.library(library_name).vendor
            # As releases before 0.4 wrote it.
            case ["device", number, digits]:
                self._add(["device", number, "cuda", f"GPU-{uuid.UUID(digits)}"])
            case ["module", number, path, identity, first, version]:
                self.modules[int(number)] = LoadedModule(path, identity, int(first), version)
            case ["python", number, function, file, line]:
                self.python_lines[int(number)] = PythonLine(function, file, int(line) % 2**31)
            # While PyTorch destroys a graph, its blocks live and nothing leads to them any more.
            case ["keeper", stack, ""] if self.keepers.get(int(stack)):
                pass
            case ["keeper", stack, *texts]:
                self.keepers[int(stack)] = tuple(texts)
            case ["observed", pid, reason]:
                self.observed = int(pid), reason
            case ["gap", code, detail]:
                self.gaps[code, detail] = None
            case _:
                raise ValueError(fields)
