"""Writes a trace without ever losing an earlier one."""

import contextlib
import gzip
import itertools
import os
import tempfile
from pathlib import Path

import msgspec

from gpuleak.errors import GpuleakError
from gpuleak.system.files import draft_of, is_stream, write_atomically
from gpuleak.trace.model import Trace


def encode_trace(trace: Trace) -> bytes:
    return msgspec.json.encode(trace) + b"\n"


def require_writable(path: Path) -> None:
    """Raises GpuleakError if the path cannot be written, so that this shows before the job."""
    try:
        if path.is_dir():
            raise GpuleakError(f"{path} is a folder. Name a file, such as {path / 'trace.json'}.")
        if not is_stream(path):
            with tempfile.TemporaryFile(dir=Path(os.path.realpath(path)).parent, buffering=0) as f:
                f.write(b"\n")
            with contextlib.suppress(FileNotFoundError):
                path.stat()
    except OSError as error:
        raise GpuleakError(
            f"Cannot write {path}: {error.strerror}. Name a file in a writable folder."
        ) from None


def write_trace(trace: Trace, path: Path, keeps_earlier: bool = True) -> Path | None:
    """Writes a trace, compressed if its name ends in .gz.

    Returns the new name of the file that was there before, if there was one.
    """
    content = encode_trace(trace)
    if path.suffix == ".gz":
        content = gzip.compress(content, mtime=0)
    if is_stream(path):
        path.write_bytes(content)
        return None
    path = Path(os.path.realpath(path)) if path.is_symlink() else path
    if not keeps_earlier:
        write_atomically(path, content)
        return None
    # No lock: other runs may finish at the same moment, and anyone may hold one for ever.
    with draft_of(path, content) as draft:
        earlier = None
        while not _claim(path, draft):
            earlier = _move_aside(path) or earlier
    return earlier


def _claim(path: Path, draft: Path) -> bool:
    """Gives the draft that name, unless it is taken."""
    try:
        os.link(draft, path)
    except FileExistsError:
        return False
    except OSError:
        # Some file systems have no hard links.
        if path.exists():
            return False
        draft.rename(path)
    return True


def _move_aside(path: Path) -> Path | None:
    """Gives a file the first free numbered name, and returns that.

    None if the file was empty, or another run moved it first.
    """
    stem, dot, ending = path.name.rpartition(".json")
    for number in itertools.count(1):
        aside = path.with_name(f"{stem}.{number}{dot}{ending}" if dot else f"{ending}.{number}")
        with contextlib.suppress(FileExistsError):
            aside.touch(0o600, exist_ok=False)
            break
    try:
        with contextlib.suppress(FileNotFoundError):
            path.replace(aside)
    finally:
        if is_empty := not aside.stat().st_size:
            aside.unlink()
    return None if is_empty else aside
