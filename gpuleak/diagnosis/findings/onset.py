"""When a level began to rise, in a run so long that it may have been steady for days before."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuleak.diagnosis.judge.constants import CELLS
from gpuleak.diagnosis.judge.gains import floor_of
from gpuleak.diagnosis.series import Figures, Series

_CLEAR_DEVIATIONS = 6
"""A cache wanders slowly, so a lesser gain may be half chance."""


class Onset(NamedTuple):
    """The beginning of a rise, and its pace since."""

    time_ns: int
    gain: int
    """In references, or in bytes where their number did not rise."""
    bytes_per_s: float
    is_clear: bool
    """Whether that pace stands out from the level's own swings."""


def find_onset(times_ns: Figures, series: Series, first: int, last: int) -> Onset | None:
    """For a level whose references arrived from moment `first` to `last`. None if it never rose."""
    times_ns, part = times_ns[first : last + 1], slice(first + 1, last + 1)
    cell_ns = int(times_ns[-1] - times_ns[0]) // CELLS
    # The first cell may be a cache's filling.
    filled = int(times_ns.searchsorted(times_ns[0] + cell_ns))
    for lows, levels in ((series.low_counts, series.counts), (series.low_bytes, series.size_bytes)):
        # A low is that of the stretch before its moment.
        floor = floor_of(np.append(lows[part], levels[last]).astype(float))
        if (gain := floor[-1] - floor[filled]) > 0:
            break
    else:
        return None
    # The middle of a rise is clearer than its ends, so its line is followed back.
    early_ns, late_ns = times_ns[floor.searchsorted(floor[filled] + gain * np.array([0.25, 0.75]))]
    began_ns = int(early_ns - (late_ns - early_ns) // 2)
    if began_ns <= times_ns[filled] + cell_ns:
        began_ns, start = int(times_ns[0]), filled
    else:
        start = int(times_ns.searchsorted(began_ns))
    sizes = series.size_bytes[first + start : last + 1]
    return Onset(began_ns, int(gain), *_slope(times_ns[start:], sizes))


def _slope(times_ns: Figures, sizes: Figures) -> tuple[float, bool]:
    seconds = (times_ns - times_ns[0]) / 1e9
    if len(np.unique(seconds)) < 3:
        return 0, False
    # Each moment counts for the time that it stands for, since the latest are the closest.
    weights = np.gradient(seconds)
    seconds -= np.average(seconds, weights=weights)
    levels = sizes - np.average(sizes, weights=weights)
    slope = np.dot(weights * seconds, levels) / np.dot(weights * seconds, seconds)
    deviation = np.sqrt(np.average((levels - slope * seconds) ** 2, weights=weights))
    return max(float(slope), 0), bool(slope * np.ptp(seconds) > _CLEAR_DEVIATIONS * deviation)


def leading(onsets: Sequence[Onset]) -> list[Onset]:
    """Those of the holders that gained much. The others may have risen by chance."""
    most = max((each.gain for each in onsets), default=0)
    return [each for each in onsets if 2 * each.gain > most]
