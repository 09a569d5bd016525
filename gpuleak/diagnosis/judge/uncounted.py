"""Allows for work that was not seen, where launches were not counted, as in release 0.2.

Such a process's clock has only the traced calls, so time has to stand for the rest of the work.
"""

from collections.abc import Sequence

from gpuleak.diagnosis.judge import constants as c
from gpuleak.diagnosis.judge.evidence import History, Judgement, LevelTraits
from gpuleak.diagnosis.judge.verdicts import judge
from gpuleak.diagnosis.model import BOUNDED, LEAK
from gpuleak.diagnosis.node_view import NodeView
from gpuleak.trace.model import Holding

_UNSEEN_WORK = Judgement(
    BOUNDED, "By the clock it levelled off. This trace has no count of launches to say more."
)


def allowing_for_unseen_work(
    view: NodeView,
    holdings: Sequence[Holding],
    history: History,
    traits: LevelTraits,
    by_calls: Judgement,
) -> Judgement:
    """Changes `by_calls` to bounded if a long silence followed the rise, or it was a warm-up."""
    series = history.series
    last = series.last_arrival()
    rise_ns = int(history.times_ns[last] - history.times_ns[0])
    needed_ns = max(rise_ns * c.SILENCE_FACTOR, c.BURST_NS)
    if traits.is_stranded:
        least_ns = c.CLOSING_NS if series.counts[last] >= c.CERTAIN_STEPS else c.BURST_NS
        needed_ns = max(rise_ns * c.STRANDED_SILENCE_FACTOR, least_ns)
    if view.main_stack(holdings).has_python and 2 * rise_ns > c.INTERPRETER_EXIT_NS:
        needed_ns += c.INTERPRETER_EXIT_NS
    kept_ns, ran_ns = _silence_ns(view, holdings, int(history.times_ns[last]))
    if kept_ns > needed_ns or ran_ns > needed_ns + c.CLOSING_NS:
        return _UNSEEN_WORK
    if not traits.is_indirect:
        return by_calls
    by_time = history.times_ns.clip(max=history.times_ns[last]).astype(float)
    is_warm_up = (
        rise_ns < c.WARM_UP_NS
        or (not series.size_bytes.any() and series.counts.max() < c.WARM_UP_OBJECTS)
        or judge(history._replace(work=by_time, whole_work=0), traits).verdict != LEAK
    )
    return _UNSEEN_WORK if is_warm_up else by_calls


def _silence_ns(view: NodeView, holdings: Sequence[Holding], since_ns: int) -> tuple[int, int]:
    """The time from `since_ns` until half of them are released, and until the work ends."""
    end_ns, since = view.work_end_ns(holdings[0].holder.process), view.moment_at(since_ns)
    counts = view.series(holdings).counts[since : view.moment_at(end_ns) + 1]
    gone = (2 * counts < counts[0]).nonzero()[0]
    until_ns = int(view.times_ns[since + gone[0]]) if len(gone) else end_ns
    return until_ns - since_ns, end_ns - since_ns
