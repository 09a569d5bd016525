"""Each process's clock of work, and the lives of references by that clock."""

from dataclasses import dataclass, field
from typing import TypeVar

BINS = 64
_RECORDED_BITS = 32
_MOST_LAUNCHES = 2**53
"""A damaged journal's count must not overflow in the store."""

_Key = TypeVar("_Key")


def _add(counts: dict[_Key, int], key: _Key, count: int) -> None:
    counts[key] = counts.get(key, 0) + count


@dataclass(slots=True, eq=False)
class WorkClock:
    """Counts a process's launches, copies, fills and traced calls.

    Releases are no work, or a teardown would be.
    """

    total: int = 0
    launch_count: int = 0

    def advance_to(self, launch_count: int) -> None:
        """Takes in a count of launches. Those come from two sources, and so not always in order."""
        launch_count = min(launch_count, _MOST_LAUNCHES)
        if launch_count > self.launch_count:
            self.total += launch_count - self.launch_count
            self.launch_count = launch_count

    def advance_to_low_bits(self, low_bits: int) -> None:
        ahead = (low_bits - self.launch_count) % (1 << _RECORDED_BITS)
        if ahead < 1 << _RECORDED_BITS - 1:
            self.advance_to(self.launch_count + ahead)


@dataclass(slots=True, eq=False)
class Lives:
    """When a holding's references came and went, in bins that widen as the work goes on."""

    holder: WorkClock
    owner: WorkClock
    """The two clocks add up. Where the holder is the owner, this is a clock that stands still."""
    origin: int = -1
    """The work at its first birth."""
    bin_work: int = 1
    alive: dict[int, int] = field(default_factory=dict)
    ended: dict[tuple[int, int], int] = field(default_factory=dict)
    """By the bins of birth and death. Lives that span no whole bin are left out."""

    def begin(self, count: int = 1) -> int:
        """Counts a birth, and returns what `end` needs to be told."""
        work = self.holder.total + self.owner.total
        if self.origin < 0:
            self.origin = work
        self.count_births(born := work - self.origin, count)
        return born

    def count_births(self, born: int, count: int) -> None:
        if (birth := born // self.bin_work) >= BINS:
            self._widen((birth // BINS).bit_length())
            birth = born // self.bin_work
        self.alive[birth] = self.alive.get(birth, 0) + count

    def end(self, born: int, count: int = 1) -> None:
        self.count_deaths(born, self.holder.total + self.owner.total - self.origin, count)

    def count_deaths(self, born: int, now: int, count: int) -> None:
        if (death := now // self.bin_work) >= BINS:
            self._widen((death // BINS).bit_length())
            death = now // self.bin_work
        birth = born // self.bin_work
        self.alive[birth] = self.alive.get(birth, 0) - count
        if death - birth > 1:
            _add(self.ended, (birth, death), count)

    def forget(self, born: int) -> None:
        """Takes back a birth, for a life that goes on elsewhere."""
        self.alive[born // self.bin_work] -= 1

    def backdate(self, born: int, work: int) -> int:
        """Moves a birth to an earlier amount of work, and returns what `end` needs to be told."""
        self.forget(born)
        earlier = max(work - self.origin, 0)
        _add(self.alive, earlier // self.bin_work, 1)
        return earlier

    def _widen(self, doublings: int = 1) -> None:
        alive, ended = self.alive, self.ended
        self.bin_work, self.alive, self.ended = self.bin_work << doublings, {}, {}
        for birth, count in alive.items():
            _add(self.alive, birth >> doublings, count)
        for (birth, death), count in ended.items():
            if (death >> doublings) - (birth >> doublings) > 1:
                _add(self.ended, (birth >> doublings, death >> doublings), count)
