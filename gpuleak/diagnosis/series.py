"""Holdings' totals at each of a node's moments."""

import itertools
import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import astuple
from numpy.typing import NDArray

from gpuleak.diagnosis import compiled
from gpuleak.trace.model import RECLAIMED_STATES, Holding

Figures = NDArray[np.int64]
_pack_header, _pack_level, _pack_peak = (struct.Struct(each).pack for each in ("3q", "6q", "2q"))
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


def pack(holding: Holding) -> bytes:
    """A holding as native/diagnosis/sums.c reads it."""
    levels, peaks = holding.levels, holding.peaks
    return b"".join(
        (
            _pack_header(len(levels), len(peaks), holding.state in RECLAIMED_STATES),
            *itertools.starmap(_pack_level, map(astuple, levels)),
            *itertools.starmap(_pack_peak, map(astuple, peaks)),
        )
    )


def sum_series(packed: Sequence[bytes], length: int) -> Series:
    """Adds up packed holdings into a series of `length` moments."""
    sums = compiled.add_up(packed, length)
    # Callers share it.
    sums.flags.writeable = False
    # Unpacking an array ends with an exception, which takes longer than this.
    return Series(sums[0], sums[1], sums[2], sums[3], sums[4], sums[5])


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
