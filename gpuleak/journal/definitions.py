"""A journal's definitions: the calls, devices, modules and stacks that its records refer to."""

import io
import os
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

from gpuleak.journal.events import CallType
from gpuleak.system.journal_status import open_in_journal
from gpuleak.system.log import ignoring


class LoadedModule(NamedTuple):
    path: str
    identity: str
    """A build id, or size:hash for a module without one."""
    first_address: int
    version: str


class PythonLine(NamedTuple):
    function: str
    file: str
    line: int


class Address(NamedTuple):
    module: LoadedModule | None
    offset: int
    """Of the return address, as the module's own file counts."""


@dataclass
class Definitions:
    program: str = ""
    settings: dict[str, str] = field(default_factory=dict)
    call_types: dict[int, CallType] = field(default_factory=dict)
    marks: dict[int, CallType] = field(default_factory=dict)
    devices: dict[int, str] = field(default_factory=dict)
    modules: dict[int, LoadedModule] = field(default_factory=dict)
    python_lines: dict[int, PythonLine] = field(default_factory=dict)
    stacks: dict[int, tuple[Address | PythonLine, ...]] = field(default_factory=dict)
    gaps: dict[tuple[str, str], None] = field(default_factory=dict)
    observed: tuple[int, str] | None = None
    """For a process that is only watched: its pid here, and why it has no hook."""
    counts_work: bool = False
    damaged_lines: int = 0
    _read_bytes: int = 0

    def read_more(self, journal: Path) -> None:
        with (
            ignoring(OSError),
            io.BufferedReader(open_in_journal(journal / "definitions")) as file,
        ):
            file.seek(self._read_bytes)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                self._read_bytes += len(line)
                try:
                    self._add([_decode(part) for part in line[:-1].split(b"\t")])
                except ValueError:
                    self.damaged_lines += 1

    def _add(self, fields: list[str]) -> None:
        match fields:
            case ["program", path]:
                self.program = path
            case ["counts-work"]:
                self.counts_work = True
            case ["setting", entry]:
                name, _, value = entry.partition("=")
                self.settings[name] = value
            case ["call", number, name, library, kind, action]:
                words = (word.replace("_", "-") for word in (kind, action))
                self.call_types[int(number)] = CallType(name, library, *words)
            case ["mark", number, name]:
                self.marks[int(number)] = CallType(name, "gpuleak", "mark", "set")
            case ["device", ordinal, digits]:
                self.devices[int(ordinal)] = f"GPU-{uuid.UUID(digits)}"
            case ["module", number, path, identity, first, version]:
                self.modules[int(number)] = LoadedModule(path, identity, int(first), version)
            case ["python", number, function, file, line]:
                self.python_lines[int(number)] = PythonLine(function, file, int(line) % 2**31)
            case ["stack", number, *pairs]:
                self.stacks[int(number)] = tuple(
                    self.python_lines.get(int(place))
                    or Address(self.modules.get(int(place)), int(offset))
                    for place, offset in zip(pairs[::2], pairs[1::2], strict=True)
                )
            case ["observed", pid, reason]:
                self.observed = int(pid), reason
            case ["gap", code, detail]:
                self.gaps[code, detail] = None
            case _:
                raise ValueError(fields)


def _decode(part: bytes) -> str:
    return os.fsdecode(unquote_to_bytes(part) if b"%" in part else part)
