"""A journal's name and its status page, as hook/core/journal.c writes them."""

import contextlib
import fcntl
import io
import mmap
import os
import re
import struct
import time
from pathlib import Path
from typing import Literal, NamedTuple

from gpuleak.system.log import ignoring
from gpuleak.system.procfs import is_running, pid_namespace

_LAYOUT = struct.Struct("<8sQQQQQqQ")
_LEASE_AND_WORK = struct.Struct("<QQ")
_MAGIC = b"gpuleak1"
_NAME = re.compile(r"(\d{1,18})-(\d{1,9})-(\d{1,18})(?:-(\d{1,9})|\.failed-(\d{1,4}))", re.ASCII)
STOPPED_BY_BACKLOG, STOPPED_BY_DETACH = -1, -2
_STRAGGLER_WAIT_S = 2.0


class Identity(NamedTuple):
    """The process that a journal's name stands for."""

    pid_namespace: int
    pid: int
    start_ticks: int
    image: int
    """How many earlier program images of this process left a journal."""
    failure: int
    """The errno with which the hook failed to make a journal, or 0."""


class Status(NamedTuple):
    """A journal's status page, which its hook and gpuleak both write to."""

    reduced_bytes: int
    start_ns: int
    exit_ns: int
    stopped_ns: int
    lost_calls: int
    stop_reason: int
    lock_shows_life: int
    launch_count: int = 0
    """Kernel and graph launches, copies and fills so far."""

    @property
    def has_detached(self) -> bool:
        return self.stop_reason == STOPPED_BY_DETACH


def parse_identity(name: str) -> Identity | None:
    match = _NAME.fullmatch(name)
    return Identity(*(int(part or 0) for part in match.groups())) if match else None


def _open_without_following(path: str, flags: int) -> int:
    """Opens a file without following a link: when root attaches, the folder is someone else's."""
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)


def open_in_journal(path: Path, mode: Literal["rb", "r+b"] = "rb") -> io.FileIO:
    return io.FileIO(path, mode, opener=_open_without_following)


def read_status(journal: Path) -> Status | None:
    """Reads a journal's status page. None until the hook has published the journal."""
    try:
        with open_in_journal(journal / "status") as file:
            page = os.pread(file.fileno(), _LAYOUT.size + _LEASE_AND_WORK.size, 0)
        magic, *fields = _LAYOUT.unpack_from(page)
    except (OSError, struct.error):
        return None
    # A journal that gpuleak itself keeps has neither.
    _, launch_count = _LEASE_AND_WORK.unpack(
        page[_LAYOUT.size :].ljust(_LEASE_AND_WORK.size, b"\0")
    )
    return Status._make((*fields, launch_count)) if magic == _MAGIC else None


def report_reduced(journal: Path, total_bytes: int) -> None:
    """Tells the hook how much of its journal has left the disk."""
    _set_field(journal, len(_MAGIC), total_bytes)


def set_lease(journal: Path, until_ns: int) -> None:
    """Tells an attached hook until when to record."""
    _set_field(journal, _LAYOUT.size, until_ns)


def _set_field(journal: Path, offset: int, value: int) -> None:
    # One store through a mapping, because the hook could read a write() half done.
    with (
        open_in_journal(journal / "status", "r+b") as file,
        contextlib.suppress(ValueError),
        mmap.mmap(file.fileno(), offset + 8) as page,
        memoryview(page).cast("Q") as fields,
    ):
        fields[-1] = value


def status_without_hook(start_ns: int, detached_ns: int) -> bytes:
    """The status page of a journal that gpuleak itself keeps, and keeps locked."""
    reason = STOPPED_BY_DETACH if detached_ns else 0
    return _LAYOUT.pack(_MAGIC, 0, start_ns, 0, detached_ns, 0, reason, 1)


def is_being_written(journal: Path, identity: Identity, status: Status) -> bool:
    """Whether a journal's process still records, by its lock or else by /proc."""
    if status.lock_shows_life:
        try:
            with open_in_journal(journal / "status") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            return False
        except BlockingIOError:
            return True
        except OSError:
            pass
    if (read_status(journal) or status).has_detached:
        return False
    if identity.pid_namespace != pid_namespace():
        return not status.exit_ns
    successor = journal.with_name(f"{journal.name.rpartition('-')[0]}-{identity.image + 1}")
    return is_running(identity.pid, identity.start_ticks) and not successor.exists()


def wait_for_lock(journal: Path) -> None:
    """Waits until a journal's writer lets go, or not at all if that cannot be waited for."""
    with ignoring(OSError), open_in_journal(journal / "status") as file:
        fcntl.flock(file, fcntl.LOCK_SH)


def any_being_written(journals: Path) -> bool:
    return any(
        (identity := parse_identity(path.name))
        and (status := read_status(path))
        and is_being_written(path, identity, status)
        for path in journals.glob("*")
    )


def wait_for_writers(journals: Path) -> None:
    """Waits a short while for all journals to be finished.

    A launcher that aborts may return before the ranks that it killed have gone.
    """
    deadline = time.monotonic() + _STRAGGLER_WAIT_S
    while any_being_written(journals) and time.monotonic() < deadline:
        time.sleep(0.01)
