"""What the judge is shown, and what it answers.

A level is a count of references, or their bytes, as it changes over a run.
"""

from collections.abc import Sequence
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


class Ages(NamedTuple):
    """When references came and went, in groups that did so together. The briefest are left out."""

    births: Floats
    deaths: Floats
    """When each group was released. Infinite for those that never were."""
    counts: Floats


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
    series, scale = history.series, c.CELLS / history.span
    cells = np.minimum(((history.work - history.work[0]) * scale).astype(int), c.CELLS - 1)
    last = _before_teardown(history)
    cells = cells[: last + 1]
    before = np.maximum(cells.searchsorted(_CELLS) - 1, 0)
    arrivals = gains_of(series.entered[: last + 1] - series.entered[0] + 1)
    # In a thinned timeline one moment stands for many arrivals, which came at some even pace.
    after, has_many = np.minimum(before + 1, last), arrivals >= c.SUSPECT_STAGES
    widths = cells[after] - cells[before]
    thinned = (has_many[after] & (widths > 1)).nonzero()[0]
    exact = (~has_many | (gains_of(cells) <= 1)).nonzero()[0]

    def rises(levels: Figures, within: Figures) -> Figures:
        at = after[thinned]
        ends = np.minimum(levels[at], within[np.minimum(at + 1, last)])
        gained: Figures = np.maximum(ends - within[at], 0)
        return gained

    if len(thinned):
        passed = thinned - cells[before[thinned]]
        progress = (passed / widths[thinned]).clip(0, 1)
        # Bytes that a few references brought came in no more steps than those did.
        steps = rises(series.counts, series.low_counts)
        progress = np.where(steps, np.floor(progress * steps) / steps.clip(min=1), progress)

    def lows(levels: Figures, within: Figures) -> Floats:
        figures: Floats = levels[before].astype(float)
        if len(thinned):
            starts = within[after[thinned]]
            # A dip shows at its whole depth, or later ones would seem to end higher.
            is_dip = (starts < figures[thinned]) & (passed == 1)
            figures[thinned] = starts + (rises(levels, within) * progress * ~is_dip).round()
        np.minimum.at(figures, cells[exact], within[exact].astype(float))
        return figures

    highs = series.size_bytes[before].astype(float)
    np.maximum.at(highs, cells, series.high_bytes[: last + 1].astype(float))
    ages = history.ages
    if ages:
        births = (ages.births - history.work[0]) * scale
        deaths = (ages.deaths - history.work[0]) * scale
        # The ledger's bins are up to three cells wide.
        deaths[deaths >= cells[-1] - 3] = np.inf
        is_inside = births < c.CELLS
        ages = Ages(births[is_inside], deaths[is_inside], ages.counts[is_inside])
    return Profile(
        lows(series.counts, series.low_counts),
        lows(series.size_bytes, series.low_bytes),
        highs,
        np.bincount(cells, arrivals, c.CELLS).astype(float),
        ages,
    )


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
    known = [each.ages for each in profiles if each.ages]
    ages = Ages(*map(np.concatenate, zip(*known, strict=True))) if known else None
    low_counts, low_bytes, high_bytes, arrivals = np.sum([each[:4] for each in profiles], axis=0)
    return Profile(low_counts, low_bytes, high_bytes, arrivals, ages)
