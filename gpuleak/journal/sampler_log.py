"""Follows the sampler's log."""

from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from gpuleak.sampler import node_log
from gpuleak.sampler.node_log import (
    Death,
    Finished,
    GpuUser,
    Inventory,
    Launches,
    Outage,
    OuterPid,
    RayDriver,
    Reading,
    SamplerFailure,
    SourceFailure,
)
from gpuleak.system.log import ignoring

_DECODER: msgspec.json.Decoder[node_log.Entry] = msgspec.json.Decoder(node_log.Entry)


@dataclass
class SamplerLog:
    """What the sampler has said so far, apart from its readings, and the place to read on from."""

    inventory: Inventory | None = None
    deaths_ns: dict[str, int] = field(default_factory=dict)
    outer_pids: dict[str, int] = field(default_factory=dict)
    gpu_users: list[GpuUser] = field(default_factory=list)
    ray_driver: RayDriver | None = None
    source_failure: str | None = None
    source_failures: dict[str, str] = field(default_factory=dict)
    outages: list[Outage] = field(default_factory=list)
    failure: str | None = None
    has_finished: bool = False
    latest_ns: int = 0
    segment: str = ""
    read_bytes: int = 0

    def read_more(self, folder: Path) -> tuple[list[Reading | Launches], bool]:
        """Reads one segment's worth, and says whether another is waiting."""
        names = sorted(path.name for path in folder.glob("*.jsonl") if path.name >= self.segment)
        if not names:
            return [], False
        if names[0] != self.segment:
            self.segment, self.read_bytes = names[0], 0
        readings = []
        with ignoring(OSError), open(folder / self.segment, "rb") as file:
            file.seek(self.read_bytes)
            for line in file:
                if line.endswith(b"\n"):
                    self.read_bytes += len(line)
                    with ignoring(ValueError, RecursionError):
                        readings += self._add(_DECODER.decode(line))
        if len(names) > 1:
            self.segment, self.read_bytes = names[1], 0
        return readings, len(names) > 1

    def _add(self, entry: node_log.Entry) -> list[Reading | Launches]:
        match entry:
            case Reading():
                self.latest_ns = entry.end_ns
                return [entry]
            case Launches():
                return [entry]
            case Inventory():
                self.inventory = entry
            case Death():
                self.deaths_ns[entry.journal] = entry.time_ns
            case OuterPid():
                self.outer_pids[entry.journal] = entry.pid
            case Outage():
                self.outages.append(entry)
            case SamplerFailure():
                self.failure = entry.reason
            case GpuUser() if entry not in self.gpu_users:
                self.gpu_users.append(entry)
            case RayDriver():
                self.ray_driver = entry
            case SourceFailure():
                self.source_failure, self.source_failures = entry.reason, entry.reasons
            case Finished():
                self.has_finished = True
        return []

    def discard_read_segments(self, folder: Path) -> None:
        for path in folder.glob("*.jsonl"):
            if path.name < self.segment:
                path.unlink(missing_ok=True)
