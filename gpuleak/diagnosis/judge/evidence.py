"""What the judge is shown, and what it answers.

A level is a count of references, or their bytes, as it changes over a run.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuleak.diagnosis import compiled
from gpuleak.diagnosis.judge import constants as c
from gpuleak.diagnosis.series import Figures, Series

Floats = NDArray[np.float64]


class Judgement(NamedTuple):
    """A verdict, and the sentence that gives its evidence."""

    verdict: str
    reason: str
    wanders: bool = False
    """Whether the level also falls by chance, so the same path in other ranks may know better."""
    is_rare: bool = False
    """Whether it gained too few times to be judged alone."""
    is_peak: bool = False
    """Whether nothing is kept, and only the peak grows."""


class LevelTraits(NamedTuple):
    """What is known of a level beside its history."""

    is_mixed: bool = False
    """Whether it adds up many sources, each of which may be a program's ordinary next stage."""
    is_stranded: bool = False
    was_given_back: bool = False
    """Whether its owner released all of it, if only at the end."""
    is_indirect: bool = False
    """Whether a library made it, beneath a call of the program's that may make many at once."""
    is_pooled: bool = False
    """Whether it is of blocks inside a framework's pool."""
    is_computed: bool = False
    """Whether it is known to come from many passes of a model, and so not from a loader."""
    was_cut_short: bool = False
    """Whether the job failed in a way that a loader's does, and so gave nothing back."""

    @property
    def fewest_steps(self) -> int:
        """How many times it must gain to be a leak."""
        return c.CERTAIN_STEPS if self.is_mixed else c.LEAK_STEPS

    @property
    def fewest_stages(self) -> int:
        """How many separate gains it takes to be more than set-up."""
        return c.SUSPECT_MIXED_STAGES if self.is_mixed else c.SUSPECT_STAGES


@dataclass
class Ages:
    """When references came and went, in groups that did so together. The briefest are left out."""

    births: Floats
    deaths: Floats
    """When each group was released. Infinite for those that never were."""
    counts: Floats

    @cached_property
    def old_releases(self) -> float:
        """How many references were released after a long life, where the ages are in cells."""
        is_old = (self.deaths - self.births > c.SET_UP_CELLS) & np.isfinite(self.deaths)
        return float(self.counts.dot(is_old))


class History(NamedTuple):
    """A level in one process, from its first gain until the last work."""

    work: Floats
    times_ns: Figures
    series: Series
    whole_work: float
    """All the work that is judged, including that before its first gain."""
    ages: Ages | None = None
    is_in_iterations: bool = False

    def since(self, index: int) -> "History":
        """The rest of it from an index on, without ages."""
        series = Series(*(part[index:] for part in self.series))
        return self._replace(
            work=self.work[index:], times_ns=self.times_ns[index:], series=series, ages=None
        )

    @property
    def span(self) -> float:
        """How much work it covers."""
        return float(self.work[-1] - self.work[0])


class Profile(NamedTuple):
    """A history in cells of equal work, so that those of several processes add up."""

    low_counts: Floats
    low_bytes: Floats
    high_bytes: Floats
    arrivals: Floats
    ages: Ages | None
    """The references' ages in cells. Those that went only in teardown count as never released."""


def make_profile(history: History) -> Profile:
    """Cuts a history into cells, leaving out its teardown. Its span must not be 0."""
    start, scale = history.work[0], c.CELLS / history.span
    positions = (history.work[: _before_teardown(history) + 1] - start) * scale
    rows, last = compiled.fill_cells(positions, history.series, c.SUSPECT_STAGES, c.CELLS)
    ages = history.ages
    if ages:
        births, deaths = (ages.births - start) * scale, (ages.deaths - start) * scale
        # The ledger's bins are up to three cells wide.
        deaths[deaths >= last - 3] = np.inf
        is_inside = births < c.CELLS
        ages = Ages(births[is_inside], deaths[is_inside], ages.counts[is_inside])
    return Profile(rows[0], rows[1], rows[2], rows[3], ages)


def _before_teardown(history: History) -> int:
    """The last index before a final fall from near its top to under half."""
    late = int(history.work.searchsorted(history.work[-1] - c.TEARDOWN_SHARE * history.span))
    late = max(late - 1, history.series.last_arrival())
    # A few large buffers that are replaced show it only in bytes, beside many small ones in flight.
    for levels in (history.series.levels, history.series.size_bytes):
        top = len(levels) - 1 - int(levels[late:][::-1].argmax())
        if 2 * levels[-1] < levels[top] and 4 * levels[top] > 3 * levels.max():
            return top
    return len(history.work) - 1


def added_profiles(profiles: Sequence[Profile]) -> Profile:
    """The sum of several profiles, cell by cell."""
    known = [(e.births, e.deaths, e.counts) for each in profiles if (e := each.ages)]
    ages = Ages(*map(np.concatenate, zip(*known, strict=True))) if known else None
    low_counts, low_bytes, high_bytes, arrivals = np.sum([each[:4] for each in profiles], axis=0)
    return Profile(low_counts, low_bytes, high_bytes, arrivals, ages)
