"""Holdings' totals at each of a node's moments."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from msgspec.structs import astuple
from numpy.typing import NDArray

from gpuleak.trace.model import Holding

Figures = NDArray[np.int64]


class Series(NamedTuple):
    counts: Figures
    size_bytes: Figures
    low_counts: Figures
    low_bytes: Figures
    high_bytes: Figures
    """The extremes since the moment before."""
    entered: Figures
    """How many references have come in so far."""


def sum_series(holdings: Iterable[Holding], length: int) -> Series:
    rows: list[tuple[int, ...]] = []
    firsts: list[int] = []
    for holding in holdings:
        firsts += [len(rows)] * bool(holding.levels)
        rows += map(astuple, holding.levels)
    columns = np.array(rows, np.float64).reshape(-1, 7).T
    moments, counts, sizes, low_counts, low_bytes, entered, high_bytes = columns
    at = moments.astype(np.intp)

    def at_moments(amounts: NDArray[np.float64]) -> Figures:
        return np.bincount(at, amounts, length).clip(-(2**53), 2**53).astype(np.int64)

    def total(levels: NDArray[np.float64]) -> Figures:
        changes = np.diff(levels, prepend=0)
        changes[firsts] = levels[firsts]
        return np.cumsum(at_moments(changes))

    # Holdings need not peak together, so only the largest excess is sure.
    excess = np.zeros(length, np.int64)
    np.maximum.at(excess, at, (high_bytes - sizes).astype(np.int64))
    count, size = total(counts), total(sizes)
    lows = (count - at_moments(counts - low_counts), size - at_moments(sizes - low_bytes))
    return Series(count, size, *lows, size + excess, total(entered))


def bare_series(size_bytes: Figures) -> Series:
    """Of bytes that no references stand behind."""
    nothing = np.zeros_like(size_bytes)
    return Series(nothing, size_bytes, nothing, size_bytes, size_bytes, nothing)


def with_displaced(series: Series, released: Series, share: float) -> Series:
    """Adds references that are all there at first and go one by one. Unsized ones are average."""
    counts = ((released.counts[-1] - released.counts) * share).round().astype(np.int64)
    sizes = ((released.size_bytes[-1] - released.size_bytes) * share).round().astype(np.int64)
    if not released.size_bytes[-1]:
        sizes = counts * (series.size_bytes.max() // max(series.counts.max(), 1))
    extra = (counts, sizes, counts, sizes, sizes, 0)
    return Series(*(part + more for part, more in zip(series, extra, strict=True)))


def largest_rise(figures: Figures) -> int:
    return int((figures - np.minimum.accumulate(figures)).max())
