"""Does it pile up? The answer follows the troughs, so work in flight never looks like growth.

docs/diagnosis.md gives the reasons for these thresholds.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuleak.diagnosis.model import BOUNDED, LEAK, UNDECIDED
from gpuleak.diagnosis.series import Figures, Series

_SLICES = 8
_LEAK_STEPS = 6
_SUSPECT_STEPS = 3
_DOZENS_OF_STEPS = 24
_BURST_NS = 50_000_000
_SHORT_RISE_NS = 500_000_000
_PYTHON_EXIT_NS = 1_000_000_000
CLOSING_NS = 2_000_000_000
"""How long a job may take from its last work to its end."""


class Judgement(NamedTuple):
    verdict: str
    reason: str


_WANDERING = Judgement(
    UNDECIDED,
    "Its troughs rose, but by little more than the level wanders. A longer run would decide.",
)


class Standard(NamedTuple):
    """How much evidence makes a leak."""

    untimed_rise_ns: float
    """A rise shorter than this may be judged by its count of arrivals as well as by the clock."""
    shortest_rise_ns: int = 0
    fewest_steps: int = 0
    suspects_few_steps: bool = True


STRANDED = Standard(math.inf)
KEPT = Standard(_SHORT_RISE_NS)
"""Owners have good reasons to keep memory, so what is not stranded needs more evidence."""
POOLED = Standard(0, shortest_rise_ns=200_000_000, suspects_few_steps=False)
"""A caching allocator grows once for each layer in a model's first step."""
LIBRARY_SET_UP = Standard(0, 200_000_000, fewest_steps=256, suspects_few_steps=False)
"""Libraries fill pools of streams and buffers, and load kernels, well into a run."""


class History(NamedTuple):
    """A cause's references in a group of processes that ran together."""

    times_ns: Figures
    series: Series
    first: int
    last: int
    """The moments of its first and last arrivals."""
    holder_count: int
    work_during: int
    work_after: int
    """References of any kind that those processes made between those moments, and after them."""
    held_after_ns: int
    ran_after_ns: int
    was_released: bool
    """By the program's own calls, and not by its exit."""
    iterations: Figures
    """How many marks the program has set, up to the end of the work."""
    is_python: bool

    @property
    def iterations_during(self) -> int:
        return int(self.iterations[self.last] - self.iterations[self.first])

    @property
    def is_sweep(self) -> bool:
        """Such as a shutdown loop, which moves old references into a new state."""
        entered = self.series.entered
        return bool(4 * self.work_during < entered[self.last] - entered[self.first])

    @property
    def lasting_count(self) -> float:
        """How many each holder keeps, as against having them in flight."""
        late = slice((self.first + self.last) // 2 + 1, self.last + 1)
        counts = self.series.low_counts[late]
        is_kept = self.held_after_ns > _BURST_NS or not len(counts)
        return float(self.series.counts[self.last] if is_kept else counts.min()) / self.holder_count


def judge_trend(history: History, standard: Standard) -> Judgement:
    series, window = history.series, slice(history.first, history.last + 1)
    steps = (series.counts[history.last] - series.low_counts[history.first]) / history.holder_count
    rise_ns = int(history.times_ns[history.last] - history.times_ns[history.first])
    iterations_after = int(history.iterations[-1] - history.iterations[history.last])
    if iterations_after > max(history.iterations_during / 3, 2):
        return Judgement(BOUNDED, f"It did not grow in the last {iterations_after} iterations.")
    # Marks say what the work is, which leaves nothing to guess from the clock.
    if (
        history.iterations_during >= _SLICES
        and steps >= standard.fewest_steps
        and _piles_up(history, history.iterations[window])
    ):
        if _wanders(history, history.iterations[window]):
            return _WANDERING
        return Judgement(LEAK, "Its troughs keep rising from iteration to iteration.")
    if _has_levelled_off(history, rise_ns, steps, standard):
        return Judgement(BOUNDED, "It stopped growing while the job went on.")
    if history.is_sweep:
        return Judgement(BOUNDED, "It came about in one sweep, with no new work in between.")
    if standard is not STRANDED and history.was_released and rise_ns < _BURST_NS:
        return Judgement(BOUNDED, "It was made in one burst and released.")
    if rise_ns < standard.shortest_rise_ns:
        return Judgement(BOUNDED, "It grew in one burst, as a warm-up does.")
    axes = [history.times_ns[window]]
    # A short run's clock shows the scheduler more than the program.
    if rise_ns < standard.untimed_rise_ns:
        axes.append(series.entered[window])
    rising_axes = [axis for axis in axes if _piles_up(history, axis)]
    if rising_axes and steps >= standard.fewest_steps:
        if all(_wanders(history, axis) for axis in rising_axes):
            return _WANDERING
        return Judgement(LEAK, "Its troughs keep rising with the work.")
    has_only_risen = bool(np.all(np.diff(series.low_counts[window]) >= 0))
    arrivals = (series.entered[history.last] - series.entered[history.first]) / history.holder_count
    is_young = _SUSPECT_STEPS <= steps < 2 * _LEAK_STEPS and has_only_risen and arrivals < steps + 1
    if rising_axes or (is_young and standard.suspects_few_steps):
        return Judgement(
            UNDECIDED,
            f"It grew {steps:.0f} times and had not levelled off when the run ended. "
            f"A run in which it could grow {max(standard.fewest_steps, _DOZENS_OF_STEPS)} times "
            "would decide.",
        )
    # Growth by chance, as under a cache that evicts whatever overlaps, can stall for a while.
    if standard is STRANDED and any(_piles_up(history, axis, may_stall=True) for axis in axes):
        return Judgement(
            UNDECIDED,
            "Its troughs rose and then stalled, but it still set new highs near the end. "
            "A run twice as long would decide.",
        )
    return Judgement(BOUNDED, "It levels off.")


def _has_levelled_off(history: History, rise_ns: int, steps: float, standard: Standard) -> bool:
    if history.work_after > max(history.work_during / 3, 4 * history.holder_count):
        return True
    # Kernels are not traced, so a calm may be the real work, or only a pause before exit.
    patience_ns = max(rise_ns * (4 if standard is STRANDED else 1.5), _BURST_NS)
    if standard is STRANDED and steps >= _DOZENS_OF_STEPS:
        patience_ns = max(patience_ns, CLOSING_NS)
    if history.is_python and rise_ns > _SHORT_RISE_NS:
        patience_ns += _PYTHON_EXIT_NS
    return history.held_after_ns > patience_ns or history.ran_after_ns > patience_ns + CLOSING_NS


def _piles_up(history: History, axis: Figures, may_stall: bool = False) -> bool:
    series, window = history.series, slice(history.first, history.last + 1)
    low_counts, holders = series.low_counts[window], history.holder_count
    counts, sizes = slice_troughs(axis, low_counts), slice_troughs(axis, series.low_bytes[window])
    if counts[-1] - counts[1] <= holders:
        # Perhaps a few blocks that are replaced by ever larger ones.
        arrivals = series.entered[history.last] - series.entered[history.first]
        is_steady = arrivals >= 2 * _SLICES * holders and np.all(np.diff(sizes) > 0)
        return bool(is_steady and sizes[-1] >= 1.5 * sizes[3] and _is_replaced_by_larger(history))
    # A cache that limits bytes wanders in count, and one that limits entries wanders in bytes.
    is_sized = np.count_nonzero(np.diff(sizes)) >= 2
    return bool(
        counts[-1] - counts[0] >= _LEAK_STEPS * holders
        and keeps_rising(counts, _late_swing(axis, low_counts), may_stall)
        and _sets_new_highs(axis, series.counts[window], counts)
        and (not is_sized or _sets_new_highs(axis, series.size_bytes[window], sizes))
    )


def _late_swing(axis: Figures, lows: Figures) -> int:
    """The deepest fall in the second half."""
    late = lows[np.searchsorted(axis, (axis[0] + axis[-1]) / 2) :]
    return int(np.max(np.maximum.accumulate(late) - late))


def _wanders(history: History, axis: Figures) -> bool:
    """A cache that evicts by chance can end on a high. Work in flight swings too, but each time
    it comes back to a floor that is no lower than the last."""
    lows = history.series.low_counts[history.first : history.last + 1]
    troughs = slice_troughs(axis, lows)
    if troughs[-1] - troughs[1] <= history.holder_count:
        return False  # It rose in bytes, not in count.
    floors = np.minimum.reduceat(lows, _slice_starts(axis))
    is_faint = troughs[-1] - troughs[3] <= 2 * _late_swing(axis, lows)
    return bool(is_faint and np.any(np.diff(floors) < 0))


def _is_replaced_by_larger(history: History) -> bool:
    """Random sizes would also fall as often as they rise."""
    lows = history.series.low_bytes[history.first : history.last + 1]
    parts = [part.max() for part in np.array_split(lows, _SLICES) if len(part)]
    return bool(np.all(np.diff(parts) > 0))


def _sets_new_highs(axis: Figures, levels: Figures, troughs: Figures) -> bool:
    split = max(int(np.searchsorted(axis, axis[0] + (axis[-1] - axis[0]) * 2 / 3)), 1)
    gain = levels[split:].max(initial=0) - levels[:split].max()
    return bool(gain > (troughs[-1] - troughs[1]) / 10)


def _slice_starts(axis: Figures) -> Figures:
    starts = axis[0] + (axis[-1] - axis[0]) * np.arange(_SLICES) / _SLICES
    indexes: Figures = np.minimum(np.searchsorted(axis, starts), len(axis) - 1)
    return indexes


def slice_troughs(axis: Figures, lows: Figures) -> Figures:
    """For each slice of the axis, the level that is never undercut from there on."""
    floor = np.minimum.accumulate(lows[::-1])[::-1]
    troughs: Figures = floor[_slice_starts(axis)]
    return troughs


def keeps_rising(troughs: Figures, swing: int, may_stall: bool = False) -> bool:
    """`swing` is how far the level moves by itself. The first slice may hold any set-up."""
    late_rise, rise = troughs[-1] - troughs[3], troughs[-1] - troughs[1]
    return bool(
        np.count_nonzero(np.diff(troughs)) >= 4
        and late_rise >= rise / 4
        and (may_stall or troughs[-1] - troughs[5] >= rise / 10)
        and (late_rise > swing or late_rise >= troughs[-1] / 4)
    )
