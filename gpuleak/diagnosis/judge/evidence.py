"""What the judge is shown, and what it answers.

A level is a count of references, or their bytes, as it changes over a run.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuleak.diagnosis.judge import constants as c
from gpuleak.diagnosis.series import Figures, Series, gains_of

Floats = NDArray[np.float64]
_CELLS = np.arange(c.CELLS)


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
    series, start, scale = history.series, history.work[0], c.CELLS / history.span
    end = _before_teardown(history) + 1
    cells = np.minimum(((history.work[:end] - start) * scale).astype(int), c.CELLS - 1)
    before = np.maximum(cells.searchsorted(_CELLS) - 1, 0)
    arrivals = gains_of(series.entered[:end])
    arrivals[0] = 1
    counts, sizes, highs = (
        series.counts[before],
        series.size_bytes[before],
        series.size_bytes[before],
    )
    is_exact = arrivals < c.SUSPECT_STAGES
    exact: Figures | slice = slice(end)
    if np.count_nonzero(is_exact) < end:
        _spread_thinned(series, cells, before, ~is_exact, counts, sizes)
        exact = (is_exact | (gains_of(cells) <= 1)).nonzero()[0]
    np.minimum.at(counts, cells[exact], series.low_counts[exact])
    np.minimum.at(sizes, cells[exact], series.low_bytes[exact])
    np.maximum.at(highs, cells, series.high_bytes[:end])
    ages = history.ages
    if ages:
        births, deaths = (ages.births - start) * scale, (ages.deaths - start) * scale
        # The ledger's bins are up to three cells wide.
        deaths[deaths >= cells[-1] - 3] = np.inf
        is_inside = births < c.CELLS
        ages = Ages(births[is_inside], deaths[is_inside], ages.counts[is_inside])
    return Profile(
        counts.astype(float),
        sizes.astype(float),
        highs.astype(float),
        np.bincount(cells, arrivals, c.CELLS).astype(float),
        ages,
    )


def _spread_thinned(
    series: Series,
    cells: Figures,
    before: Figures,
    has_many: NDArray[np.bool_],
    counts: Figures,
    sizes: Figures,
) -> None:
    """Fills in `counts` and `sizes` for the cells that a moment with many arrivals passes over.

    In a thinned timeline one moment stands for many arrivals, which came at some even pace.
    `cells` has each moment's cell, and `before` each cell's preceding moment.
    """
    last = len(cells) - 1
    after, firsts = np.minimum(before + 1, last), cells[before]
    widths = cells[after] - firsts
    thinned = (has_many[after] & (widths > 1)).nonzero()[0]
    if not len(thinned):
        return
    at, passed = after[thinned], thinned - firsts[thinned]
    following, is_first = np.minimum(at + 1, last), passed == 1

    def rises_of(levels: Figures, lows: Figures) -> Figures:
        rises: Figures = np.maximum(np.minimum(levels[at], lows[following]) - lows[at], 0)
        return rises

    steps = rises_of(series.counts, series.low_counts)
    progress = np.minimum(passed / widths[thinned], 1)
    # Bytes that a few references brought came in no more steps than those did.
    progress = np.where(steps, np.floor(progress * steps) / np.maximum(steps, 1), progress)
    for figures, starts, rises in (
        (counts, series.low_counts[at], steps),
        (sizes, series.low_bytes[at], rises_of(series.size_bytes, series.low_bytes)),
    ):
        # A dip shows at its whole depth, or later ones would seem to end higher.
        rises[is_first & (starts < figures[thinned])] = 0
        figures[thinned] = starts + np.rint(rises * progress)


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
