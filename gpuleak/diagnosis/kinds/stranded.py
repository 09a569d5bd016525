"""Memory that its owner freed and a holder keeps."""

from collections.abc import Iterable, Iterator

import numpy as np

from gpuleak.diagnosis.causes import Cause, JudgedCause, find_causes
from gpuleak.diagnosis.findings.failed_allocations import starved_by
from gpuleak.diagnosis.judge.evidence import Judgement
from gpuleak.diagnosis.judge.folding import judge_causes
from gpuleak.diagnosis.judge.reclaimed import allowing_for_reuse, certain_leak
from gpuleak.diagnosis.model import BOUNDED, LEAK
from gpuleak.diagnosis.node_view import NodeView
from gpuleak.diagnosis.reclaiming import is_reclaimed
from gpuleak.trace.model import STRANDED_STATES, Holding

_TEARDOWN_NS = 100_000_000
_STARVED = Judgement(LEAK, "Giving it back would have satisfied an allocation that failed.")

HOLDERS = {
    "ipc-mapping": (
        "ipc-mapping",
        "IPC mapping{s}",
        "Have the holder close each mapping before its owner frees the buffer, or reuse buffers.",
    ),
    "import": (
        "memory-handle memory-mapping",
        "imported handle{s} and mapping{s}",
        "Have the importer call both {0.unmap} and {0.release_handle} when it is done with a "
        "block.",
    ),
    "descriptor": (
        "descriptor",
        "open descriptor{s}, which {source} charges to no process",
        "Close each descriptor once it has been sent, imported or registered.",
    ),
}
"""The ways to hold stranded memory, by the last word of the finding's kind.

Each has its kinds of reference, their name in a report, and the advice.
"""


def find(view: NodeView) -> Iterator[JudgedCause]:
    for name, (kinds, noun, advice) in HOLDERS.items():
        causes = find_causes(view, f"stranded-{name}", kinds, " ".join(STRANDED_STATES))
        for cause, judgement in judge_stranded(causes):
            summary = f"{{bytes}} {stranded_in(cause)} {{count}} {noun}"
            yield JudgedCause(cause, judgement, summary, (advice.format(view.vendor),))


def stranded_in(cause: Cause) -> str:
    return "would be stranded in" if any(map(is_reclaimed, cause.holdings)) else "stranded in"


def judge_stranded(causes: Iterable[Cause]) -> Iterator[tuple[Cause, Judgement]]:
    """Judges stranded memory, leaving out ordinary teardown.

    What made an allocation fail is a leak, whatever its trend.
    """
    others, causes = [], list(causes)
    certain = certain_leak(causes)
    for cause in causes:
        if starved_by(cause):
            yield cause, _STARVED
        elif certain and cause is certain[0]:
            yield certain
        else:
            others.append(cause)
    for cause, by_trend in judge_causes(others, shows_all=True):
        judgement = allowing_for_reuse(cause, by_trend)
        if judgement.verdict != BOUNDED or not all(
            _is_teardown(cause.view, each) for each in cause.holdings
        ):
            yield cause, judgement


def _is_teardown(view: NodeView, holding: Holding) -> bool:
    """Whether no work followed, and it went just before one of the two processes ended."""
    processes = [site.process for site in (holding.holder, holding.owner) if site]
    if not holding.levels:
        return True
    first = holding.levels[0].moment
    since_ns = int(view.times_ns[first])
    if any(since_ns < view.last_work_ns(process) for process in processes):
        return False
    gone = np.flatnonzero(view.series([holding]).counts[first:] == 0)
    until_ns = int(view.times_ns[first + gone[0] if len(gone) else -1])
    return min(until_ns, *map(view.work_end_ns, processes)) - since_ns < _TEARDOWN_NS
