"""Holdings' totals at each of a node's moments."""

import bisect
import itertools
import operator
import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import astuple
from numpy.typing import NDArray

from gpuleak.trace.model import RECLAIMED_STATES, Holding

Figures = NDArray[np.int64]
_LEVEL_FIELDS = np.array([0, 1, 2, 5, 3, 4, 0])
"""Where each row of `changes_of` comes from."""
_pack_level = struct.Struct("6q").pack
_moment_of = operator.attrgetter("moment")
_SUMMED_ROWS = np.arange(5)[:, None]
_LATE_SHARE = 1 / 8
"""The hook may write up to a sixteenth of a line's arrivals late, and those of its last period."""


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
        return self.counts if np.count_nonzero(self.counts) else self.size_bytes

    def gaining(self) -> NDArray[np.bool_]:
        """For each moment, whether a reference came or the bytes rose."""
        return (gains_of(self.entered) > 0) | (gains_of(self.size_bytes) > 0)

    def last_arrival(self, until: int = -1) -> int:
        """The index at which the last reference came in."""
        return int(self.entered.searchsorted(self.entered[until]))

    def fullest(self, until: int) -> int:
        """The last index, up to that one, at which it had the most references."""
        return until - int(self.counts[until::-1].argmax())


def changes_of(holdings: Sequence[Holding]) -> list[Figures]:
    """Each holding as a table for `sum_series`, with a column for each level.

    The rows are its moment, its gains in count, bytes and entries, its two dips, and by how much it
    peaked above its bytes. They are made together, since most are too short to pay for numpy.
    """
    packed = b"".join(
        b"".join(itertools.starmap(_pack_level, map(astuple, each.levels))) for each in holdings
    )
    whole = np.frombuffer(packed, np.int64).reshape(-1, 6).T.take(_LEVEL_FIELDS, axis=0)
    edges = [0, *itertools.accumulate(len(each.levels) for each in holdings)]
    firsts = [start for start, end in itertools.pairwise(edges) if start < end]
    np.subtract(whole[1:3], whole[4:6], out=whole[4:6])
    first_gains = whole[1:4, firsts]
    whole[1:4, 1:] = whole[1:4, 1:] - whole[1:4, :-1]
    whole[1:4, firsts], whole[6] = first_gains, 0
    tables = [whole[:, start:end] for start, end in itertools.pairwise(edges)]
    for holding, table in zip(holdings, tables, strict=True):
        for peak in holding.peaks:
            at = bisect.bisect_left(holding.levels, peak.moment, key=_moment_of)
            if at < len(holding.levels) and holding.levels[at].moment == peak.moment:
                table[6, at] = peak.size_bytes - holding.levels[at].size_bytes
        # What was reclaimed only moved here, from a holding that has its arrival.
        if holding.state in RECLAIMED_STATES:
            table[3:] = 0
    return tables


def sum_series(tables: Sequence[Figures], length: int) -> Series:
    """Adds up tables from `changes_of` into a series of `length` moments."""
    sums = np.zeros((6, length), np.int64)
    if tables:
        table = np.concatenate(tables, axis=1) if len(tables) > 1 else tables[0]
        # numpy has a fast way only for flat arrays.
        np.add.at(sums.ravel(), (table[0] + _SUMMED_ROWS * length).ravel(), table[1:6].ravel())
        # Holdings need not peak together, so only the largest excess is sure.
        np.maximum.at(sums[5], table[0], table[6])
        sums[:3].cumsum(axis=1, out=sums[:3])
        np.subtract(sums[:2], sums[3:5], out=sums[3:5])
        sums[5] += sums[1]
    # Callers share it.
    sums.flags.writeable = False
    return Series(sums[0], sums[1], sums[3], sums[4], sums[5], sums[2])


def bare_series(size_bytes: Figures) -> Series:
    """A series of bytes that no references stand behind."""
    nothing = np.zeros_like(size_bytes)
    lows = size_bytes - gains_of(size_bytes).clip(min=0)
    return Series(nothing, size_bytes, nothing, lows, size_bytes, nothing)


def before_teardown(series: Series) -> int:
    """The last index before a level falls for good below what it kept late in the work."""
    shares = np.array([1 - 2 * _LATE_SHARE, 1 - _LATE_SHARE])
    first, last = series.entered.searchsorted(series.entered[-1] * shares).tolist()
    kept_bytes = series.size_bytes[first : max(last, first + 1)].min()
    return len(series.entered) - 1 - int((series.size_bytes[::-1] >= kept_bytes).argmax())


def without_arrivals_in_teardown(series: Series) -> Series:
    """A pool's last few arrivals may be written only once its blocks have gone."""
    end = before_teardown(series)
    if 2 * series.size_bytes[-1] >= series.size_bytes[end]:
        return series
    return series._replace(entered=series.entered.clip(max=series.entered[end]))


def gains_of(figures: Figures) -> Figures:
    """What each figure adds to the one before it, or to 0."""
    gains = figures.copy()
    gains[1:] -= figures[:-1]
    return gains


def largest_rise(figures: Figures) -> int:
    return int((figures - np.minimum.accumulate(figures)).max())
