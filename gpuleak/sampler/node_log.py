"""What the sampler writes: numbered files of JSON lines."""

import os
import threading
from pathlib import Path
from typing import Annotated

import msgspec

from gpuleak.system import clock
from gpuleak.system.log import logger

_SEGMENT_BYTES = 1 << 20
_ENCODER = msgspec.json.Encoder()

_TimeNs = Annotated[int, msgspec.Meta(ge=0, le=2**62)]
_Bytes = Annotated[int, msgspec.Meta(ge=0, le=2**46)]


class Gpu(msgspec.Struct, frozen=True):
    """A device whose memory can be read."""

    uuid: str
    name: str
    total_bytes: _Bytes
    is_mig: bool = False
    """Its UUID then begins with MIG- for NVML, and as any other's for the driver."""
    is_unified: bool = False
    """It shares the machine's memory, and only its processes have figures."""
    vendor: str = "nvidia"
    number: int = 0
    """As the vendor's own tool shows it. MIG instances have their GPU's."""
    driver_version: str = ""
    """Where it is not the inventory's."""


class Inventory(msgspec.Struct, frozen=True, tag=True):
    """The devices, written once before their first reading."""

    driver_version: str
    gpus: list[Gpu]


class Reading(msgspec.Struct, frozen=True, tag=True):
    """A device's memory in use, and by process if those were listed."""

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
    """When a journal's process ended."""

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


class RayDriver(msgspec.Struct, frozen=True, tag=True):
    """A process of the job whose workers, if it has any, are on a cluster without the hook."""

    pid: int


class SourceFailure(msgspec.Struct, frozen=True, tag="NvmlFailure"):
    """The devices could not be read. The tag is the one that earlier releases wrote."""

    reason: str
    reasons: dict[str, str] = {}
    """By vendor, if no source could be opened."""


class Outage(msgspec.Struct, frozen=True, tag=True):
    """A stretch whose readings could not be written."""

    from_ns: _TimeNs
    until_ns: _TimeNs
    reason: str


class SamplerFailure(msgspec.Struct, frozen=True, tag=True):
    """An error that ended one of the sampler's threads."""

    reason: str


class Finished(msgspec.Struct, frozen=True, tag=True):
    """The last entry of a sampler that ended in order."""

    time_ns: _TimeNs


Entry = (
    Inventory
    | Reading
    | Launches
    | Death
    | OuterPid
    | GpuUser
    | RayDriver
    | SourceFailure
    | Outage
    | SamplerFailure
    | Finished
)


class NodeLogWriter:
    """Appends entries from any thread, and outlasts a full disk.

    Readings from that time are dropped, since the reducer has gone past them. Other entries wait.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._segment_count = self._written_bytes = 0
        self._file: int | None = None
        self._waiting: list[Entry] = []
        self._outage: tuple[int, str] | None = None

    def write(self, entry: Entry) -> None:
        with self._lock:
            entries = [*self._waiting, entry]
            if self._outage:
                entries.insert(0, Outage(self._outage[0], clock.now_ns(), self._outage[1]))
            try:
                # A failed write may have left half a line.
                self._append(b"\n" * bool(self._outage) + _ENCODER.encode_lines(entries))
                self._waiting, self._outage = [], None
            except OSError as error:
                logger.debug("cannot write readings: %s", error)
                self._outage = self._outage or (clock.now_ns(), error.strerror or str(error))
                if not isinstance(entry, Reading | Launches):
                    self._waiting.append(entry)

    def _append(self, lines: bytes) -> None:
        if self._file is None or self._written_bytes > _SEGMENT_BYTES:
            path = self._folder / f"{self._segment_count + 1:08}.jsonl"
            file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
            if self._file is not None:
                os.close(self._file)
            self._file, self._written_bytes = file, 0
            self._segment_count += 1
        while lines:
            count = os.write(self._file, lines)
            self._written_bytes += count
            lines = lines[count:]
