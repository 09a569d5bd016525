"""Holdings' totals at each of a node's moments."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuleak.trace.model import Holding

Figures = NDArray[np.int64]


class Series(NamedTuple):
    counts: Figures
    size_bytes: Figures
    low_counts: Figures
    low_bytes: Figures
    """The lowest since the moment before."""
    entered: Figures
    """How many references have come in so far."""


def sum_series(holdings: Iterable[Holding], length: int) -> Series:
    changes = [[0] * length for _ in range(5)]
    counts, sizes, count_dips, byte_dips, entries = changes
    for holding in holdings:
        count = size_bytes = entered = 0
        for level in holding.levels:
            moment = level.moment
            counts[moment] += level.count - count
            sizes[moment] += level.size_bytes - size_bytes
            entries[moment] += level.entered - entered
            count, size_bytes, entered = level.count, level.size_bytes, level.entered
            count_dips[moment] += count - level.low_count
            byte_dips[moment] += size_bytes - level.low_bytes
    figures = np.clip(np.array(changes, dtype=np.float64), -(2**53), 2**53).astype(np.int64)
    totals = np.cumsum(figures, axis=1)
    return Series(totals[0], totals[1], totals[0] - figures[2], totals[1] - figures[3], totals[4])


def frozen_after(series: Series, moment: int) -> Series:
    """As if nothing had changed since."""
    parts = [part.copy() for part in series]
    for part, source in zip(parts, (0, 1, 0, 1, 4), strict=True):
        part[moment + 1 :] = series[source][moment]
    return Series(*parts)


def added(many: Iterable[Series]) -> Series:
    return Series(*(np.sum(parts, axis=0) for parts in zip(*many, strict=True)))


def with_displaced(series: Series, released: Series) -> Series:
    """Adds references that are all there at first and go one by one. Unsized ones are average."""
    counts = released.counts[-1] - released.counts
    sizes = released.size_bytes[-1] - released.size_bytes
    if not released.size_bytes[-1]:
        sizes = counts * (series.size_bytes.max() // max(series.counts.max(), 1))
    extra = (counts, sizes, counts, sizes, 0)
    return Series(*(part + more for part, more in zip(series, extra, strict=True)))


def largest_rise(figures: Figures) -> int:
    return int((figures - np.minimum.accumulate(figures)).max())
