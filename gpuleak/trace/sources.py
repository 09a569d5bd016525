"""Adds source lines to a trace that was just made here. Never to one that was read from a file."""

import linecache
import os

from msgspec.structs import replace

from gpuleak.trace.model import Frame, Trace

_LONGEST_LINE = 200


def with_source_lines(trace: Trace) -> Trace:
    return replace(trace, frames=[replace(each, source=_source_of(each)) for each in trace.frames])


def _source_of(frame: Frame) -> str | None:
    if not (frame.file and frame.line and os.path.isfile(frame.file)):
        return None
    return linecache.getline(frame.file, frame.line).strip()[:_LONGEST_LINE] or None
