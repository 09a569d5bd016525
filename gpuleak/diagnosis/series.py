"""Holdings' totals at each of a node's moments."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuleak.trace.model import RECLAIMED_STATES, Holding

Figures = NDArray[np.int64]


class Series(NamedTuple):
    """The totals of some holdings, as arrays with an entry for each moment."""

    counts: Figures
    size_bytes: Figures
    low_counts: Figures
    low_bytes: Figures
    high_bytes: Figures
    """Like the two lows, an extreme since the moment before.

    Of the highs, only new records are sure to be there.
    """
    entered: Figures
    """How many references have come in so far."""

    @property
    def levels(self) -> Figures:
        """The counts, or the bytes where no references stand behind them."""
        return self.counts if self.counts.any() else self.size_bytes

    def last_arrival(self, until: int = -1) -> int:
        """The index at which the last reference came in."""
        return int(np.searchsorted(self.entered, self.entered[until]))


def changes_of(holding: Holding) -> Figures:
    """A holding as a table for `sum_series`, with a row for each level.

    The columns are its moment, its gains in count, bytes and entries, its two dips, and by how much
    it peaked above its bytes.
    """
    rows, peaks = [], {each.moment: each.size_bytes for each in holding.peaks}
    count = size = entered = 0
    for each in holding.levels:
        gains = (each.count - count, each.size_bytes - size, each.entered - entered)
        count, size, entered = each.count, each.size_bytes, each.entered
        dips = (count - each.low_count, size - each.low_bytes)
        rows.append((each.moment, *gains, *dips, peaks.get(each.moment, size) - size))
    table = np.array(rows, np.int64).reshape(-1, 7)
    # What was reclaimed only moved here, from a holding that has its arrival.
    if holding.state in RECLAIMED_STATES:
        table[:, 3:] = 0
    return table


def sum_series(tables: Sequence[Figures], length: int) -> Series:
    """Adds up tables from `changes_of` into a series of `length` moments."""
    changes, excess = np.zeros((length, 5), np.int64), np.zeros(length, np.int64)
    if tables:
        table = np.concatenate(tables)
        np.add.at(changes, table[:, 0], table[:, 1:6])
        # Holdings need not peak together, so only the largest excess is sure.
        np.maximum.at(excess, table[:, 0], table[:, 6])
    counts, size_bytes, entries = np.cumsum(changes[:, :3].T, axis=1)
    lows = (counts - changes[:, 3], size_bytes - changes[:, 4])
    return Series(counts, size_bytes, *lows, size_bytes + excess, entries)


def bare_series(size_bytes: Figures) -> Series:
    """A series of bytes that no references stand behind."""
    nothing = np.zeros_like(size_bytes)
    lows = size_bytes - gains_of(size_bytes).clip(min=0)
    return Series(nothing, size_bytes, nothing, lows, size_bytes, nothing)


def with_displaced(series: Series, released: Series, share: float) -> Series:
    """Adds references that are all there at first and go one by one. Unsized ones are average."""
    counts = ((released.counts[-1] - released.counts) * share).round().astype(np.int64)
    sizes = ((released.size_bytes[-1] - released.size_bytes) * share).round().astype(np.int64)
    if not released.size_bytes[-1]:
        sizes = counts * (series.size_bytes.max() // max(series.counts.max(), 1))
    extra = (counts, sizes, counts, sizes, sizes, 0)
    return Series(*(part + more for part, more in zip(series, extra, strict=True)))


def gains_of(figures: Figures) -> Figures:
    """What each figure adds to the one before it, or to 0."""
    gains = figures.copy()
    gains[1:] -= figures[:-1]
    return gains


def largest_rise(figures: Figures) -> int:
    return int((figures - np.minimum.accumulate(figures)).max())
