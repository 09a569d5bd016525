"""How a place and a holder are written. Reports print these, and suppressions match them."""

import os

from gpuleak.diagnosis.model import Party, StackFrame


def source_line(frame: StackFrame) -> str:
    return f"{frame.file}:{frame.line}" if frame.file and frame.line else ""


def address(frame: StackFrame) -> str:
    return f"{os.path.basename(frame.module or '?')}+{frame.offset or 0:#x}"


def position(frame: StackFrame) -> str:
    return os.path.basename(source_line(frame)) or address(frame)


def short_function(name: str) -> str:
    """A C++ name without its parameters."""
    head = name.replace("(anonymous namespace)::", "").partition("(")[0] or name
    return head if len(head) <= 60 else f"{head[:57]}..."


def place(frame: StackFrame | None) -> str:
    if frame is None:
        return ""
    return (
        f"{short_function(frame.function)}  {position(frame)}"
        if frame.function
        else position(frame)
    )


def stack_line(frame: StackFrame) -> str:
    module = "" if frame.is_python else f"({address(frame)})"
    return "  ".join(filter(None, (frame.function, source_line(frame), module)))


def library(party: Party) -> str:
    return " ".join(filter(None, (party.library, party.version, party.component)))


def is_own_code(party: Party) -> bool:
    site = party.site
    return site is not None and os.path.basename(site.module or site.file or "") == party.library


def library_and_place(party: Party) -> str:
    """The library that holds, and the user's line that led there."""
    site = party.site
    if site is None:
        return library(party)
    if is_own_code(party):
        return place(site)
    # What a line of Python calls first is as often a decorator as the function that it names.
    if party.through and not site.is_python:
        return f"{library(party)}, under {short_function(party.through)}  {position(site)}"
    return f"{library(party)}, from {place(site)}"
