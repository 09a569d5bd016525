"""Writes a trace without ever losing an earlier one."""

import contextlib
import fcntl
import gzip
import itertools
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import msgspec

from gpuleak.errors import GpuleakError
from gpuleak.files import is_stream, write_atomically
from gpuleak.trace.model import Trace


def encode_trace(trace: Trace) -> bytes:
    return msgspec.json.encode(trace) + b"\n"


def require_writable(path: Path) -> None:
    """Fails now what would fail after the job."""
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
    """Returns the new name of the file that was there before, if there was one."""
    content = encode_trace(trace)
    if path.suffix == ".gz":
        content = gzip.compress(content, mtime=0)
    if is_stream(path):
        path.write_bytes(content)
        return None
    path = Path(os.path.realpath(path)) if path.is_symlink() else path
    with _exclusive(path.parent):
        is_taken = keeps_earlier and path.exists() and path.stat().st_size
        earlier = _move_aside(path) if is_taken else None
        try:
            write_atomically(path, content)
        except OSError:
            if earlier:
                earlier.rename(path)
            raise
    return earlier


@contextlib.contextmanager
def _exclusive(folder: Path) -> Iterator[None]:
    """Two runs may finish at once with the same output. Not every file system can lock."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def _move_aside(path: Path) -> Path:
    stem, dot, ending = path.name.rpartition(".json")
    names = (f"{stem}.{n}{dot}{ending}" if dot else f"{ending}.{n}" for n in itertools.count(1))
    return path.rename(
        next(path.with_name(n) for n in names if not os.path.lexists(path.parent / n))
    )
