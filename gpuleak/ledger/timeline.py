"""The holdings' history, at a bounded number of moments."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from gpuleak.ledger.holdings import Holding, Holdings, Level
from gpuleak.ledger.samples import Sample
from gpuleak.system.spreading import of_brief_processes

_MOST_MOMENTS = 2048
_MOST_LEVELS = 200_000
_SLICES, _FEWEST_SLICES = 256, 24
_MANY_CALLS = 1 << 14
_MOST_MILESTONES = 256
_MOST_TOPS = 32
_FINEST_BITS = 32
"""Slices of the recent past are no shorter than 2**32 ns, about 4 s."""


@dataclass(slots=True, eq=False)
class Moment:
    """One point of the timeline."""

    time_ns: int
    call_count: int
    held_bytes: int
    levels: dict[Holding, Level]
    """The totals of the holdings that changed since the moment before."""
    work: dict[str, int]
    """The work clocks that moved since then."""
    samples: dict[str, Sample] = field(default_factory=dict)
    is_milestone: bool = False


@dataclass
class Timeline:
    """The moments so far, thinned whenever there are too many."""

    moments: list[Moment] = field(default_factory=list)
    call_count: int = 0
    next_moment_at: int = 0
    level_count: int = 0
    level_limit: int = _MOST_LEVELS

    def after_call(self, holdings: Holdings, time_ns: int, repeats: int = 1) -> None:
        """Adds a moment if one is due.

        A short run gets one for each call, however fast they come.
        """
        self.call_count += repeats
        if self.call_count >= self.next_moment_at and holdings.changed:
            # Thinning keeps no more than the slices, so a busy job is spared the rest.
            parts = _SLICES if self.call_count > _MANY_CALLS else _MOST_MOMENTS // 2
            self.next_moment_at = self.call_count + self.call_count // parts + 1
            self.add_moment(holdings, time_ns)

    def add_moment(self, holdings: Holdings, time_ns: int, is_milestone: bool = False) -> Moment:
        if len(self.moments) >= _MOST_MOMENTS or self.level_count > self.level_limit:
            self._thin()
        moment = self._present(holdings, time_ns)
        moment.is_milestone = is_milestone
        for holding in holdings.changed:
            holding.forget_extremes()
        holdings.changed.clear()
        holdings.moved_clocks.clear()
        self.level_count += len(moment.levels)
        self.moments.append(moment)
        return moment

    def until(self, holdings: Holdings, time_ns: int) -> "Timeline":
        """A copy that ends with the present. This one and the holdings stay as they are."""
        return replace(self, moments=[*self.moments, self._present(holdings, time_ns)])

    def _present(self, holdings: Holdings, time_ns: int) -> Moment:
        return Moment(
            max(time_ns, self.moments[-1].time_ns) if self.moments else time_ns,
            self.call_count,
            sum(holdings.device_bytes.values()),
            {holding: holding.level() for holding in holdings.changed},
            {process: clock.total for process, clock in holdings.moved_clocks.items()},
        )

    def add_sample(self, holdings: Holdings, sample: Sample) -> None:
        device = sample.reading.device
        last = self.moments[-1] if self.moments else None
        # One round of readings, a device each, shares a moment while nothing changes.
        if (
            last is None
            or holdings.changed
            or not last.samples
            or device in last.samples
            or sample.reading.time_ns - last.time_ns > 5_000_000
        ):
            last = self.add_moment(holdings, sample.reading.time_ns)
        last.samples[device] = sample

    def _thin(self) -> None:
        slices = _SLICES
        if self.level_count > _MOST_LEVELS:
            slices = max(_FEWEST_SLICES, len(self.moments) // 8)
        keep = _essential(self.moments) | _fullest(self.moments)
        # Evenly in time and in calls, so that neither a burst nor a long calm loses its shape.
        keep |= _one_per_slice(self.moments, slices, lambda moment: moment.time_ns)
        keep |= _one_per_slice(self.moments, slices, lambda moment: moment.call_count)
        keep |= _recent(self.moments, slices)
        keep |= of_brief_processes(_by_process(self.moments), keep, 2 * slices)
        kept, carried, work = [], dict[Holding, Level](), dict[str, int]()
        for moment in self.moments:
            _merge_levels(carried, moment.levels)
            work |= moment.work
            if moment in keep:
                moment.levels, moment.work, carried, work = carried, work, {}, {}
                kept.append(moment)
        self.moments = kept
        self.level_count = sum(len(moment.levels) for moment in kept)
        self.level_limit = max(_MOST_LEVELS, 2 * self.level_count)


def _merge_levels(earlier: dict[Holding, Level], later: dict[Holding, Level]) -> None:
    for holding, level in later.items():
        if before := earlier.get(holding):
            low_count = min(before.low_count, level.low_count)
            low_bytes = min(before.low_bytes, level.low_bytes)
            high_bytes = max(before.high_bytes, level.high_bytes)
            level = Level(*level[:2], low_count, low_bytes, level.entered, high_bytes)
        earlier[holding] = level


def _settled_count(moment: Moment) -> tuple[int, int]:
    return sum(sample.is_settled for sample in moment.samples.values()), len(moment.samples)


def _one_per_slice(
    moments: Sequence[Moment], slices: int, position: Callable[[Moment], int]
) -> set[Moment]:
    first = position(moments[0])
    span = position(moments[-1]) - first + 1
    return _best_of_each(moments, lambda moment: (position(moment) - first) * slices // span)


def _best_of_each(moments: Sequence[Moment], slice_of: Callable[[Moment], int]) -> set[Moment]:
    best: dict[int, tuple[tuple[int, int], Moment]] = {}
    for moment in moments:
        index, merit = slice_of(moment), _settled_count(moment)
        if index not in best or merit >= best[index][0]:
            best[index] = merit, moment
    return {moment for _, moment in best.values()}


def _recent(moments: Sequence[Moment], slices: int) -> set[Moment]:
    """A long run's recent past, the finer the later, so that a leak that has just begun shows.

    These slices never move, so thinning a thousand times takes no more out of them than once does.
    """
    now_ns, keep = moments[-1].time_ns, set[Moment]()
    for bits in range(_FINEST_BITS, ((now_ns - moments[0].time_ns) // slices).bit_length() + 1):
        since_ns = now_ns - (slices * 3 // 8 << bits)
        late = [each for each in moments if each.time_ns > since_ns]
        keep |= _best_of_each(late, lambda moment: moment.time_ns >> bits)  # noqa: B023
    return keep


def _by_process(moments: Sequence[Moment]) -> Iterable[list[Moment]]:
    working = defaultdict(list)
    for moment in moments:
        for process in moment.work:
            working[process].append(moment)
    return working.values()


def _fullest(moments: Sequence[Moment]) -> set[Moment]:
    """When each of the largest holdings had the most, since it may all go in the next moment."""
    tops: dict[Holding, tuple[int, Moment]] = {}
    for moment in moments:
        for holding, level in moment.levels.items():
            if holding not in tops or level.size_bytes > tops[holding][0]:
                tops[holding] = level.size_bytes, moment
    return {moment for _, moment in heapq.nlargest(_MOST_TOPS, tops.values(), lambda e: e[0])}


def _essential(moments: Sequence[Moment]) -> set[Moment]:
    """The ends, the peaks, and each milestone with the settled samples around it."""
    milestones = [moment for moment in moments if moment.is_milestone]
    if len(milestones) > _MOST_MILESTONES:
        del milestones[_MOST_MILESTONES // 2 : -_MOST_MILESTONES // 2]
    chosen = set(milestones)
    keep = {moments[0], *moments[-8:], *milestones}
    keep.add(max(reversed(moments), key=lambda moment: moment.held_bytes))
    for device in {device for moment in moments for device in moment.samples}:
        peak: Moment | None = None
        previous, is_after_milestone = None, True
        for moment in moments:
            if moment in chosen:
                is_after_milestone = True
                keep.add(previous or moment)
            sample = moment.samples.get(device)
            if sample and sample.is_settled:
                if is_after_milestone:
                    keep.add(moment)
                previous, is_after_milestone = moment, False
                if not peak or sample.reading.used_bytes > peak.samples[device].reading.used_bytes:
                    peak = moment
        if peak:
            keep.add(peak)
    return keep
