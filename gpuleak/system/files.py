"""Reading and writing files."""

import contextlib
import os
import re
import stat
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import webencodings

from gpuleak.errors import GpuleakError

_MOST_TEXT_BYTES = 4 << 20


def _draft_prefix(path: Path) -> str:
    return f".gpuleak-{zlib.crc32(os.fsencode(path.name)):08x}-"


@contextlib.contextmanager
def draft_of(path: Path, content: bytes, is_durable: bool = True) -> Iterator[Path]:
    """A private file beside the path, with that content. It goes unless it has been renamed."""
    descriptor, draft = tempfile.mkstemp(".tmp", _draft_prefix(path), path.parent)
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            if is_durable:
                os.fsync(descriptor)
        yield Path(draft)
    finally:
        Path(draft).unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes, is_durable: bool = True) -> None:
    """A kill, and if durable a power cut, leaves the old content or the new."""
    with draft_of(path, content, is_durable) as draft:
        draft.replace(path)


def drafts_left(folder: Path, paths: Iterable[Path]) -> list[Path]:
    """What writers that were killed left in a folder, of those files' next content."""
    prefixes = tuple(map(_draft_prefix, paths))
    return [each for each in folder.glob(".gpuleak-*.tmp") if each.name.startswith(prefixes)]


def is_trusted_folder(folder: Path) -> bool:
    """Whether no other user can have planted it, in a directory that they share."""
    status = folder.lstat()
    if not stat.S_ISDIR(status.st_mode):
        return False
    if status.st_uid in (os.getuid(), folder.parent.stat().st_uid):
        return True
    # A file system may give this user's files another owner, as NFS does root's.
    with tempfile.TemporaryFile(dir=folder.parent) as own:
        return status.st_uid == os.fstat(own.fileno()).st_uid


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
        text, _ = webencodings.decode(content, "utf-8", "strict")
        return re.sub("\r\n?", "\n", text)
    except OSError as error:
        raise GpuleakError(f"{path} cannot be read: {error.strerror}. Check its path.") from None
    except UnicodeError:
        raise GpuleakError(f"{path} is not UTF-8 text. Save it as that.") from None
