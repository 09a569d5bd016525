"""What a stack says: whose line it is, and which library acted."""

import functools
import os
import re
from typing import NamedTuple

from gpuleak.diagnosis.model import StackFrame
from gpuleak.diagnosis.stacks.libraries import library_of
from gpuleak.trace.model import Trace

_INTERPRETER = re.compile(r"(lib)?python[\d.]*(\.so|$)")
_COMPILER_SUFFIX = re.compile(r"(\.(isra|constprop|part|cold|lto_priv|llvm)(\.\d+)?)+$| \[clone .*")
_PRIVATE_NAME = re.compile(r"^([\w.:]*(\.|::))?[_<]")

Place = tuple[str, str, int]
"""A file's name, a function, and a line or else an offset."""
NOWHERE: Place = ("", "", 0)


@functools.lru_cache(maxsize=1 << 16)
def place_of(frame: StackFrame) -> Place:
    file = os.path.basename(frame.file or frame.module or "")
    return file, frame.function or "", frame.line or frame.offset or 0


class StackReading(NamedTuple):
    """What one stack says."""

    frames: tuple[StackFrame, ...]
    site: StackFrame | None
    """The frame of the user's that a report names."""
    through: str | None
    """The library function that was called there."""
    library: str
    """The innermost library that is not plumbing, or else the user's own file."""
    component: str | None
    is_known_library: bool
    own_frames: tuple[StackFrame, ...] = ()
    """The user's own frames, outwards from `site`."""

    @property
    def has_python(self) -> bool:
        return any(frame.is_python for frame in self.frames)

    @property
    def is_beneath_python_library(self) -> bool:
        """Whether a library's Python code stands between the user's line and the call."""
        return next((each for each in self.frames if each.is_python), self.site) != self.site

    @property
    def place(self) -> Place:
        """What tells one line of the user's from another."""
        return place_of(self.site) if self.site else ("", self.through or "", 0)


def _distance_from_user(frame: StackFrame) -> tuple[bool, bool, bool]:
    """Ranks frames for being the one to name: the smallest wins.

    A line in the user's files beats one in an installed package, which beats an address. `<string>`
    has no file to open, and is mostly the line with which a child process starts.
    """
    is_installed = "-packages/" in (frame.module or frame.file or "")
    return not frame.line, frame.file == "<string>", is_installed


def _public_name(frame: StackFrame) -> str | None:
    """A function's name as the user typed it. None for a private one, which they never did."""
    name = re.sub(r"^P(?=MPI_)", "", frame.function or "")
    return None if not name or _PRIVATE_NAME.search(name) else name


def _is_interpreter(frame: StackFrame) -> bool:
    return _INTERPRETER.match((frame.module or "").rpartition("/")[2]) is not None


class Stacks:
    """A trace's stacks by index, each read when it is first asked for."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._readings: dict[int, StackReading] = {}
        self._frames = [
            StackFrame(
                _COMPILER_SUFFIX.sub("", frame.function) if frame.function else None,
                frame.file,
                frame.line,
                None if frame.module is None else trace.modules[frame.module].path,
                frame.offset,
                frame.source,
            )
            for frame in trace.frames
        ]
        self._libraries = [library_of(frame) for frame in self._frames]
        self._distances = [_distance_from_user(frame) for frame in self._frames]
        self._python = {at for at, frame in enumerate(self._frames) if frame.is_python}
        self._interpreters = {at for at, each in enumerate(self._frames) if _is_interpreter(each)}

    def __getitem__(self, stack: int) -> StackReading:
        if stack not in self._readings:
            self._readings[stack] = self._read(self._trace.stacks[stack])
        return self._readings[stack]

    def _read(self, indexes: list[int]) -> StackReading:
        # Where Python's own frames are known, the interpreter's say nothing more.
        if not self._python.isdisjoint(indexes):
            indexes = [index for index in indexes if index not in self._interpreters]
        frames = tuple(map(self._frames.__getitem__, indexes))
        libraries = [self._libraries[index] for index in indexes]
        own = [depth for depth, library in enumerate(libraries) if library is None]
        distances = [self._distances[indexes[depth]] for depth in own]
        site = own[distances.index(min(distances))] if own else None
        through = None
        if site and (frames[site - 1].is_python or not frames[site].is_python):
            through = _public_name(frames[site - 1])
        actor = next(
            (at for at, each in enumerate(libraries) if not each or not each.is_plumbing), None
        )
        known = None if actor is None else libraries[actor]
        name, component = "unknown", None
        if known:
            same = (each for each in libraries if each and each.name == known.name)
            name, component = known.name, next((e.component for e in same if e.component), None)
        elif actor is not None:
            name = os.path.basename(frames[actor].module or frames[actor].file or name)
        if site is None:
            return StackReading(frames, None, through, name, component, known is not None)
        # A frame without a line would be a poor name for a path whose own frames have lines.
        needs_line = bool(frames[site].line)
        path = [frames[at] for at in own if at >= site and (frames[at].line or not needs_line)]
        return StackReading(
            frames, path[0], through, name, component, known is not None, tuple(path)
        )
