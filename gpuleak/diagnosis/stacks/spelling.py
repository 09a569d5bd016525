"""How a place and a holder are written. Reports print these, and suppressions match them."""

import os

from gpuleak.diagnosis.model import Attribution, StackFrame


def source_line(frame: StackFrame) -> str:
    return f"{frame.file}:{frame.line}" if frame.file and frame.line else ""


def address(frame: StackFrame) -> str:
    return f"{os.path.basename(frame.module or '?')}+{frame.offset or 0:#x}"


def position(frame: StackFrame) -> str:
    """A frame's file name and line, or else its address."""
    return os.path.basename(source_line(frame)) or address(frame)


def short_function(name: str) -> str:
    """A C++ name without its parameters."""
    head = name.replace("(anonymous namespace)::", "").partition("(")[0] or name
    return head if len(head) <= 60 else f"{head[:57]}..."


def place(frame: StackFrame | None) -> str:
    """A frame's function and position."""
    if frame is None:
        return ""
    return (
        f"{short_function(frame.function)}  {position(frame)}"
        if frame.function
        else position(frame)
    )


def stack_line(frame: StackFrame) -> str:
    """A frame as a line of a printed stack."""
    module = "" if frame.is_python else f"({address(frame)})"
    return "  ".join(filter(None, (frame.function, source_line(frame), module)))


def library(attribution: Attribution) -> str:
    """A library with its release and component."""
    return " ".join(filter(None, (attribution.library, attribution.version, attribution.component)))


def is_own_code(attribution: Attribution) -> bool:
    """Whether the user's own code made the call, with no library between."""
    site = attribution.site
    return (
        site is not None and os.path.basename(site.module or site.file or "") == attribution.library
    )


def library_and_place(attribution: Attribution) -> str:
    """The library that holds, and the user's line that led there."""
    site = attribution.site
    if site is None:
        return library(attribution)
    if is_own_code(attribution):
        return place(site)
    # What a line of Python calls first is as often a decorator as the function that it names.
    if attribution.through and not site.is_python:
        return (
            f"{library(attribution)}, under {short_function(attribution.through)}  {position(site)}"
        )
    return f"{library(attribution)}, from {place(site)}"
