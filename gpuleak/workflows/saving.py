"""Saves traces and reports, without ever losing a trace."""

import os
from collections.abc import Callable
from pathlib import Path

from gpuleak.errors import GpuleakError
from gpuleak.system.files import is_stream, write_atomically
from gpuleak.trace.model import Trace
from gpuleak.trace.reader import is_trace
from gpuleak.trace.writer import require_writable, write_trace


def require_replaceable(path: Path) -> None:
    """Raises GpuleakError unless the path can be written and holds no trace."""
    require_writable(path)
    if is_trace(path):
        raise GpuleakError(f"{path} is a trace and would be lost. Name another file.")


def save_report(content: bytes, path: Path) -> None:
    require_replaceable(path)
    if is_stream(path):
        path.write_bytes(content)
    else:
        write_atomically(Path(os.path.realpath(path)), content)


def append_lines(text: str, path: Path) -> None:
    require_replaceable(path)
    with open(path, "ab") as file:
        file.write(b"\n" * bool(path.is_file() and path.stat().st_size) + text.encode())


def save_trace(
    trace: Trace, output: Path | None, say: Callable[[str], None], keeps_earlier: bool = True
) -> None:
    """Writes a trace, if there is an output, and tells the user where."""
    if output is None:
        return
    try:
        earlier = write_trace(trace, output, keeps_earlier)
    except OSError as error:
        raise GpuleakError(f"Cannot write {output}: {error.strerror}.") from None
    say(f"wrote {output}" + (f" (the earlier one is now {earlier})" if earlier else ""))
