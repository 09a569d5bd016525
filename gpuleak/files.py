"""Reading and writing files."""

import codecs
import os
import re
import tempfile
from pathlib import Path

from gpuleak.errors import GpuleakError

_MOST_TEXT_BYTES = 4 << 20


def write_atomically(path: Path, content: bytes, is_durable: bool = True) -> None:
    """A kill, and if durable a power cut, leaves the old content or the new. It is private."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".gpuleak-", suffix=".tmp")
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            if is_durable:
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


def read_text(path: Path) -> str:
    """A small file that a person wrote, in any editor."""
    try:
        with open(path, "rb") as file:
            content = file.read(_MOST_TEXT_BYTES + 1)
        if len(content) > _MOST_TEXT_BYTES:
            raise GpuleakError(f"{path} is over {_MOST_TEXT_BYTES >> 20} MiB. Name the right file.")
        is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return re.sub("\r\n?", "\n", content.decode("utf-16" if is_utf16 else "utf-8-sig"))
    except OSError as error:
        raise GpuleakError(f"{path} cannot be read: {error.strerror}. Check its path.") from None
    except UnicodeError:
        raise GpuleakError(f"{path} is not UTF-8 text. Save it as that.") from None
