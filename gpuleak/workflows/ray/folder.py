"""The files, beside a job's parts, through which a Ray job's gpuleak and its workers meet."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import msgspec

from gpuleak.system.files import is_trusted_folder, write_atomically
from gpuleak.system.log import ignoring

_Content = TypeVar("_Content")


class Invitation(msgspec.Struct, frozen=True):
    """What a worker must know to join. It is there for as long as the job runs."""

    command: list[str]
    journals: bytes
    """The journal folder on the driver's node."""


class Cluster(msgspec.Struct, frozen=True):
    """How to ask Ray about the job, as the first worker found it."""

    python: str
    address: str
    own_raylet: tuple[int, int] | None
    """Its pid and start time, if the job started Ray itself."""


class Worker(msgspec.Struct, frozen=True):
    """One of the job's processes, as Ray knows it."""

    host: str
    pid: int
    is_alive: bool
    actor: str | None = None


class RayFolder:
    def __init__(self, parts: Path) -> None:
        self._parts = parts
        self.invitation = parts / "ray-invitation"
        self.cluster = parts / "ray-cluster"
        self.workers = parts / "ray-workers"

    def write(self, path: Path, content: Invitation | Cluster | Sequence[Worker]) -> None:
        write_atomically(path, msgspec.json.encode(content), is_durable=False)

    def read(self, path: Path, kind: type[_Content]) -> _Content | None:
        with ignoring(OSError, ValueError), contextlib.suppress(FileNotFoundError):
            if is_trusted_folder(self._parts):
                return msgspec.json.decode(path.read_bytes(), type=kind)
        return None

    def read_workers(self) -> list[Worker]:
        return self.read(self.workers, list[Worker]) or []
