"""Takes the blocks in flight out of a leak.

A model's layers share one stack, so a small output that is kept is counted with all their
activations. A buffer that is replaced by a larger one is there twice for a moment. Only what a
stack never gives back while the work goes on has leaked.
"""

import itertools
from collections.abc import Sequence

import numpy as np
from msgspec.structs import astuple, replace

from gpuleak.diagnosis.causes import Cause
from gpuleak.diagnosis.judge import constants as c
from gpuleak.diagnosis.judge.evidence import Floats
from gpuleak.diagnosis.judge.gains import floor_of
from gpuleak.diagnosis.node_view import NodeView
from gpuleak.diagnosis.series import Figures, Series, before_teardown
from gpuleak.trace.model import Holding, Level

_YOUNGEST_SHARE = 1 / 48
"""At least this much of the work is too late to show whether its blocks last."""
_FASTEST_PACE = 1.25
"""There a stack is believed up to this many times its earlier pace."""
_NEAR = 1.05
"""A peak this near to what lasted is the better figure: floors are written a period late."""


def without_blocks_in_flight(cause: Cause) -> Cause:
    view, lasting = cause.view, dict[int, Holding]()
    for process, holdings in cause.by_holder.items():
        end, work = _last_rise(view, holdings), view.work([process])
        kept = [_lasting(each, end, work) for each in holdings]
        # A marked loop's leak may have been released by later work on the same path.
        has_risen = len(np.unique(view.series(kept).size_bytes[: end + 1])) > c.SUSPECT_STAGES
        lasting |= zip(map(id, holdings), kept if has_risen else holdings, strict=True)
    holdings, named = ([lasting[id(e)] for e in each] for each in (cause.holdings, cause.named))
    return Cause(cause.key, view, holdings, cause.callers, named)


def _last_rise(view: NodeView, holdings: Sequence[Holding]) -> int:
    """The last moment before the teardown at which one of the holdings gained."""
    end = min(_end_of_growth(view.series(holdings)), view.work_end(holdings[0].holder.process))
    rises = (
        later.moment
        for each in holdings
        for earlier, later in itertools.pairwise(each.levels)
        if later.size_bytes > earlier.size_bytes and later.moment <= end
    )
    return max(rises, default=end)


def _end_of_growth(series: Series) -> int:
    """A late fall is no teardown if most is left, and that goes on rising to new highs."""
    end = before_teardown(series)
    rest = series.size_bytes[end + 1 :]
    highs = np.diff(np.maximum.accumulate(rest)).nonzero()[0]
    if len(highs) < c.SUSPECT_STAGES or 2 * rest[0] < series.size_bytes[end]:
        return end
    return end + 1 + int(rest.argmax())


def _lasting(holding: Holding, end: int, work: Figures) -> Holding:
    """The holding with only what it keeps until the moment `end`."""
    early = [each for each in holding.levels if each.moment <= end]
    has_fallen = any(b.low_bytes < a.size_bytes for a, b in itertools.pairwise(early))
    if not early or (not has_fallen and early[-1].size_bytes == holding.peak_bytes):
        return holding
    table, length = np.array([astuple(each) for each in holding.levels], np.int64).T, len(early)
    ages = (work[end] - work[table[0, :length]]) / max(work[end] - work[table[0, 0]], 1)
    for row in (1, 2):
        levels, lows = table[row], table[row + 2]
        floor = _floor(levels[:length], lows[:length], ages)
        levels[:length], levels[length:] = floor, levels[length:].clip(max=floor[-1])
        lows[1:] = np.minimum(lows[1:], levels[:-1])
        np.minimum(lows, levels, out=lows)
    count, size_bytes = table[1:3].max(axis=1).tolist()
    if holding.peak_bytes <= size_bytes * (_NEAR + 1 / max(count, c.LEAK_STEPS)):
        return holding
    kept = [Level(*each) for each in table.T.tolist()]
    return replace(holding, levels=kept, peaks=[], peak_count=count, peak_bytes=size_bytes)


def _floor(levels: Figures, lows: Figures, ages: Floats) -> Floats:
    """What each level never falls below again. `ages` are the shares of the work that follow."""
    # A low is that of the stretch before its level.
    floor = floor_of(np.minimum(levels, np.append(lows[1:], levels[-1])).astype(float))
    on_floor = ages[(levels == floor) & (ages < 1 / 2)]
    longest_life = float(-np.diff(on_floor).min(initial=0))
    young = min(max(c.LIFE_MARGIN * longest_life, _YOUNGEST_SHARE), c.TEARDOWN_SHARE)
    last_old, middle = (max(int((ages >= each).sum()) - 1, 0) for each in (young, 1 / 2))
    pace = (floor[last_old] - floor[middle]) / max(ages[middle] - ages[last_old], young)
    expected, gained = pace * (ages[last_old] - ages[last_old:]), floor[last_old:] - floor[last_old]
    believed = np.where(gained <= (_FASTEST_PACE * expected).round(), gained, expected.round())
    # A leak may have just begun, so no more is doubted than the stack has ever given back.
    believed = np.maximum(believed, gained - (levels - floor).max())
    floor[last_old:] = floor[last_old] + np.maximum.accumulate(believed)
    return floor
