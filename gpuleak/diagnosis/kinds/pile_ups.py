"""Things that one process makes and keeps."""

from collections.abc import Iterator
from typing import NamedTuple

from gpuleak.diagnosis.causes import Case, Cause, find_causes
from gpuleak.diagnosis.model import BOUNDED
from gpuleak.diagnosis.node_view import NodeView
from gpuleak.diagnosis.trend import Judgement

_FEWEST_IN_A_CACHE = 4


class _Pile(NamedTuple):
    kind: str
    summary: str
    advice: str


_FREE = "Free each when it is no longer needed."
_PILES = {
    ("device-memory", "private"): _Pile(
        "allocation-pile-up", "{bytes} in {count} live allocation{s}", _FREE
    ),
    ("managed-memory", "private"): _Pile(
        "allocation-pile-up", "{bytes} in {count} live managed allocation{s}", _FREE
    ),
    ("host-registration", "open"): _Pile(
        "registration-pile-up",
        "{bytes} of host memory pinned by {count} registration{s}",
        "Unregister each range before its memory is freed.",
    ),
    ("context", "open"): _Pile(
        "context-pile-up", "{count} context{s}", "Destroy each, or use the primary context."
    ),
}


def find(view: NodeView) -> Iterator[Case]:
    for (kind, state), pile in _PILES.items():
        for cause in find_causes(view, pile.kind, kind, state):
            if judgement := judge_pile(cause):
                yield Case(cause, judgement, pile.summary, (pile.advice,))


def judge_pile(cause: Cause) -> Judgement | None:
    """None for a program's ordinary buffers: a few from one line, or none that last."""
    if sum(holding.peak_count for holding in cause.holdings) < 2:
        return None
    judgement = cause.judge_by_trend(is_stranded=False)
    if judgement and judgement.verdict == BOUNDED:
        kept = max(each.series.counts[each.last] / each.holder_count for each in cause.histories)
        return judgement if kept >= _FEWEST_IN_A_CACHE else None
    return judgement
