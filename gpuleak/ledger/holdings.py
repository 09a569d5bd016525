"""Holdings: running totals of references that are alike.

Every reference is in exactly one holding, and every block's bytes are charged to exactly one of
its references. So the holdings that count add up to the memory that exists.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from gpuleak.ledger.work import Lives, WorkClock


class Site(NamedTuple):
    """Where a call was made."""

    process: str
    stack: int


class HoldingKey(NamedTuple):
    """What the references of one holding have in common."""

    kind: str
    state: str
    memory: str
    device: str | None
    counted: bool
    """Whether its bytes are memory that it keeps alive, or only the size of what it refers to."""
    holder: Site
    owner: Site | None = None
    owner_role: str | None = None
    made: Site | None = None
    pool: str = ""
    """For what lies inside a pool, that pool's name."""


class Ending(NamedTuple):
    """How a reference went: by a call, with its context, or with its process."""

    how: str
    stack: int
    in_shutdown: bool


class Level(NamedTuple):
    """A holding's totals at one moment, and its extremes since the one before."""

    count: int  # type: ignore[assignment]
    size_bytes: int
    low_count: int
    low_bytes: int
    entered: int
    high_bytes: int


@dataclass(slots=True, eq=False)
class Holding:
    """The running totals of references that are alike."""

    key: HoldingKey
    lives: Lives
    count: int = 0
    size_bytes: int = 0
    low_count: int = 0
    low_bytes: int = 0
    high_bytes: int = 0
    entered: int = 0
    peak_count: int = 0
    peak_bytes: int = 0
    overhead_bytes: int = 0
    peak_overhead_bytes: int = 0
    reclaimed_bytes: int = 0
    endings: dict[Ending, int] = field(default_factory=dict)

    def level(self) -> Level:
        """The present totals, and the extremes since they were last forgotten."""
        lows = (self.low_count, self.low_bytes)
        return Level(self.count, self.size_bytes, *lows, self.entered, self.high_bytes)

    def forget_extremes(self) -> None:
        self.low_count, self.low_bytes, self.high_bytes = self.count, self.size_bytes, 0


@dataclass
class Holdings:
    """All of a node's holdings and work clocks, and which have changed."""

    by_key: dict[HoldingKey, Holding] = field(default_factory=dict)
    changed: dict[Holding, None] = field(default_factory=dict)
    device_bytes: dict[str | None, int] = field(default_factory=dict)
    device_changes: dict[str | None, int] = field(default_factory=dict)
    """How `device_bytes` has changed since someone last cleared this."""
    clocks: dict[str, WorkClock] = field(default_factory=dict)
    moved_clocks: dict[str, WorkClock] = field(default_factory=dict)

    def clock(self, process: str) -> WorkClock:
        """A process's work clock, for a caller that is about to advance it."""
        clock = self.clocks.get(process) or self.clocks.setdefault(process, WorkClock())
        self.moved_clocks[process] = clock
        return clock

    def find(self, key: HoldingKey) -> Holding:
        holding = self.by_key.get(key)
        if holding is None:
            holder, owner = key.holder.process, (key.owner or key.holder).process
            lives = Lives(self.clock(holder), WorkClock() if owner == holder else self.clock(owner))
            holding = self.by_key[key] = Holding(key, lives)
        return holding

    def adjust(self, holding: Holding, count: int, size_bytes: int) -> None:
        holding.count += count
        holding.size_bytes += size_bytes
        if count > 0 or size_bytes > 0:
            holding.entered += count
            if holding.count > holding.peak_count:
                holding.peak_count = holding.count
            if holding.size_bytes > holding.high_bytes:
                holding.high_bytes = holding.size_bytes
                holding.peak_bytes = max(holding.peak_bytes, holding.size_bytes)
        else:
            if holding.count < holding.low_count:
                holding.low_count = holding.count
            if holding.size_bytes < holding.low_bytes:
                holding.low_bytes = holding.size_bytes
        self._note_change(holding, size_bytes)

    def adjust_in_bulk(self, holding: Holding, *change: int) -> None:
        """Many adjustments at once: their sum, the entries, and the extremes on the way."""
        count, size_bytes, entered, low_count, low_bytes, high_count, high_bytes = change
        holding.entered += entered
        holding.low_count = min(holding.low_count, holding.count + low_count)
        holding.low_bytes = min(holding.low_bytes, holding.size_bytes + low_bytes)
        holding.peak_count = max(holding.peak_count, holding.count + high_count)
        holding.high_bytes = max(holding.high_bytes, holding.size_bytes + high_bytes)
        holding.peak_bytes = max(holding.peak_bytes, holding.high_bytes)
        holding.count += count
        holding.size_bytes += size_bytes
        self._note_change(holding, size_bytes)

    def _note_change(self, holding: Holding, size_bytes: int) -> None:
        self.changed[holding] = None
        key = holding.key
        if key.counted and key.memory == "device":
            self.device_bytes[key.device] = self.device_bytes.get(key.device, 0) + size_bytes
            self.device_changes[key.device] = self.device_changes.get(key.device, 0) + size_bytes
