"""Memory that its owner freed and a holder keeps."""

from collections.abc import Iterator

import numpy as np

from gpuleak.diagnosis.causes import Case, find_causes
from gpuleak.diagnosis.failed_allocations import starved_by
from gpuleak.diagnosis.model import LEAK
from gpuleak.diagnosis.node_view import NodeView
from gpuleak.diagnosis.trend import Judgement
from gpuleak.trace.model import Holding

_TEARDOWN_NS = 100_000_000
_ADVICE = "Have the holder close each mapping before its owner frees the buffer, or reuse buffers."


def find(view: NodeView) -> Iterator[Case]:
    for cause in find_causes(view, "stranded-ipc-mapping", "ipc-mapping", "stranded"):
        judgement = cause.judge_by_trend(is_stranded=True)
        if starved_by(cause) and not (judgement and judgement.verdict == LEAK):
            judgement = Judgement(LEAK, "It would have satisfied an allocation that failed.")
        elif all(_is_teardown(view, holding) for holding in cause.holdings):
            continue
        if judgement:
            yield Case(cause, judgement, "{bytes} stranded in {count} IPC mapping{s}", (_ADVICE,))


def _is_teardown(view: NodeView, holding: Holding) -> bool:
    """No work followed, and it went in the moments before one of the two processes ended."""
    parties = [site.process for site in (holding.holder, holding.owner) if site]
    if not holding.levels:
        return True
    first = holding.levels[0].moment
    since_ns = int(view.times_ns[first])
    for process in parties:
        last_acquire_ns = view.node.processes[process].last_acquire_ns or 0
        if since_ns <= min(last_acquire_ns, view.work_end_ns(process)):
            return False
    gone = np.flatnonzero(view.series([holding]).counts[first:] == 0)
    until_ns = int(view.times_ns[first + gone[0] if len(gone) else -1])
    return min(until_ns, *map(view.work_end_ns, parties)) - since_ns < _TEARDOWN_NS
