"""What the sampler writes: numbered files of JSON lines."""

import os
import threading
from pathlib import Path
from typing import Annotated

import msgspec

_SEGMENT_BYTES = 1 << 20

_TimeNs = Annotated[int, msgspec.Meta(ge=0, le=2**62)]
_Bytes = Annotated[int, msgspec.Meta(ge=0, le=2**46)]


class Gpu(msgspec.Struct, frozen=True):
    uuid: str
    name: str
    total_bytes: _Bytes


class Inventory(msgspec.Struct, frozen=True, tag=True):
    driver_version: str
    gpus: list[Gpu]


class Reading(msgspec.Struct, frozen=True, tag=True):
    uuid: str
    begin_ns: _TimeNs
    end_ns: _TimeNs
    used_bytes: _Bytes
    bytes_by_pid: dict[int, _Bytes] | None
    is_steady: bool
    """Whether the device's figure was the same before and after the processes were listed."""


class Launches(msgspec.Struct, frozen=True, tag=True):
    """The work clocks that have moved, by journal."""

    time_ns: _TimeNs
    counts: dict[str, Annotated[int, msgspec.Meta(ge=0, le=2**50)]]


class Death(msgspec.Struct, frozen=True, tag=True):
    journal: str
    time_ns: _TimeNs


class OuterPid(msgspec.Struct, frozen=True, tag=True):
    """What a process in a container is called outside it, and so by NVML."""

    journal: str
    pid: int


class GpuUser(msgspec.Struct, frozen=True, tag=True):
    """A process of the job that uses a GPU, and so should have a journal."""

    pid: int
    program: str
    has_hook: bool


class NvmlFailure(msgspec.Struct, frozen=True, tag=True):
    reason: str


class Finished(msgspec.Struct, frozen=True, tag=True):
    time_ns: _TimeNs


Entry = Inventory | Reading | Launches | Death | OuterPid | GpuUser | NvmlFailure | Finished


class NodeLogWriter:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._segment_count = 0
        self._open_segment()

    def _open_segment(self) -> None:
        self._segment_count += 1
        self._written_bytes = 0
        path = self._folder / f"{self._segment_count:08}.jsonl"
        self._file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)

    def write(self, entry: Entry) -> None:
        with self._lock:
            if self._written_bytes > _SEGMENT_BYTES:
                os.close(self._file)
                self._open_segment()
            self._written_bytes += os.write(self._file, msgspec.json.encode(entry) + b"\n")
