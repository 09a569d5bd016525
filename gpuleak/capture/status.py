"""A journal's name and its status page, as hook/journal.c writes them."""

import fcntl
import os
import re
import struct
from pathlib import Path
from typing import NamedTuple

from gpuleak.capture.procfs import is_running, pid_namespace

_LAYOUT = struct.Struct("<8sQQQQQqQ")
_MAGIC = b"gpuleak1"
_NAME = re.compile(r"(\d{1,18})-(\d{1,9})-(\d{1,18})(?:-(\d{1,9})|\.failed-(\d{1,4}))", re.ASCII)
STOPPED_BY_BACKLOG = -1


class Identity(NamedTuple):
    pid_namespace: int
    pid: int
    start_ticks: int
    image: int
    """How many earlier program images of this process left a journal."""
    failure: int
    """The errno with which the hook failed to make a journal, or 0."""


class Status(NamedTuple):
    reduced_bytes: int
    start_ns: int
    exit_ns: int
    stopped_ns: int
    lost_calls: int
    stop_reason: int
    lock_shows_life: int


def parse_identity(name: str) -> Identity | None:
    match = _NAME.fullmatch(name)
    return Identity(*(int(part or 0) for part in match.groups())) if match else None


def read_status(journal: Path) -> Status | None:
    """None until the hook has published the journal."""
    try:
        with open(journal / "status", "rb") as file:
            magic, *fields = _LAYOUT.unpack(file.read(_LAYOUT.size))
    except (OSError, struct.error):
        return None
    return Status(*fields) if magic == _MAGIC else None


def report_reduced(journal: Path, total_bytes: int) -> None:
    """Tells the hook how much of its journal has left the disk."""
    with open(journal / "status", "r+b", buffering=0) as file:
        os.pwrite(file.fileno(), struct.pack("<Q", total_bytes), len(_MAGIC))


def is_being_written(journal: Path, identity: Identity, status: Status) -> bool:
    if status.lock_shows_life:
        try:
            with open(journal / "status", "rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            return False
        except BlockingIOError:
            return True
        except OSError:
            pass
    if identity.pid_namespace != pid_namespace():
        return not status.exit_ns
    successor = journal.with_name(f"{journal.name.rpartition('-')[0]}-{identity.image + 1}")
    return is_running(identity.pid, identity.start_ticks) and not successor.exists()


def any_being_written(journals: Path) -> bool:
    return any(
        (identity := parse_identity(path.name))
        and (status := read_status(path))
        and is_being_written(path, identity, status)
        for path in journals.glob("*")
    )
