"""Writing files so that a crash leaves either the old content or the new."""

import os
import tempfile
from pathlib import Path


def write_atomically(path: Path, content: bytes) -> None:
    """The file is private to the user."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".gpuleak-", suffix=".tmp")
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        os.replace(draft, path)
    except BaseException:
        Path(draft).unlink(missing_ok=True)
        raise


def printable(name: str) -> str:
    """A file name or argument as valid Unicode, whatever bytes it held."""
    return os.fsencode(name).decode(errors="backslashreplace")


def is_stream(path: Path) -> bool:
    """Such as /dev/null or a pipe, which must be written to and never replaced."""
    return path.is_char_device() or path.is_fifo()
