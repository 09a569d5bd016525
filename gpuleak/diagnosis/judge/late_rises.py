"""Judges a rise that many processes show together, after a long calm."""

from collections.abc import Sequence

import numpy as np

from gpuleak.diagnosis.judge import constants as c
from gpuleak.diagnosis.judge.evidence import Judgement
from gpuleak.diagnosis.judge.gains import floor_of
from gpuleak.diagnosis.judge.histories import processes_of
from gpuleak.diagnosis.model import LEAK, UNDECIDED
from gpuleak.diagnosis.node_view import NodeView
from gpuleak.trace.model import Holding

_FEWEST_FOR_EACH = 2
"""One more in each process is a new phase, however far apart the processes are."""
_QUARTERS = 4
_GOES_ON = Judgement(LEAK, "After a long calm its processes kept gaining in turn, until the end.")
_HAS_BEGUN = Judgement(
    UNDECIDED,
    "After a long calm its processes have begun to gain in turn. As long again would decide.",
)


def is_long_run(view: NodeView) -> bool:
    """Whether a node ran for long enough to tell when a rise began."""
    return bool(view.times_ns[-1] >= c.LONG_RUN_NS)


def judge_late_rise(view: NodeView, holdings: Sequence[Holding]) -> Judgement | None:
    """None unless their sum has risen above all earlier highs, in the last eighth of the run."""
    holders = {each.holder.process for each in holdings}
    end, series = min(map(view.work_end, holders)), view.displacement.net_series(holdings)
    late = int(view.times_ns.searchsorted((1 - c.SET_UP_SHARE) * view.times_ns[end]))
    # What is in flight comes and goes, so only the floor counts.
    floor = floor_of(
        np.append(series.low_counts[1 : end + 1], series.low_counts[end]).astype(float)
    )
    highest = series.low_counts[: late + 1].max()
    gains = late + 1 + np.diff(np.maximum(floor[late:], highest)).nonzero()[0]
    # Lows against lows, or levels against levels: a mix would count what is in flight.
    gain = max(floor[-1] - highest, series.counts[end] - series.counts[: late + 1].max())
    if len(gains) < c.SUSPECT_MIXED_STAGES or gain < _FEWEST_FOR_EACH * len(holders):
        return None
    work = view.work(processes_of(holdings))[: end + 1]
    edges = np.linspace(work[gains[0]], work[-1], _QUARTERS + 1)
    if not np.histogram(work[gains], edges)[0].all() or edges[0] == edges[-1]:
        return None
    rise_ns = view.times_ns[gains[-1]] - view.times_ns[gains[0]]
    fewest = c.LEAK_STEPS if rise_ns >= c.LASTING_RISE_NS else c.CERTAIN_STEPS
    is_sure = rise_ns >= c.LONG_RUN_NS and len(gains) >= fewest
    return _GOES_ON if is_sure and gain > _FEWEST_FOR_EACH * len(holders) else _HAS_BEGUN
