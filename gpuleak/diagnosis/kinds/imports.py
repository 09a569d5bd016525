"""Imports that pile up although no owner was seen to free anything."""

from collections.abc import Iterator

from gpuleak.diagnosis.causes import Case, Cause, find_causes
from gpuleak.diagnosis.kinds.pile_ups import judge_pile
from gpuleak.diagnosis.model import LEAK
from gpuleak.diagnosis.node_view import NodeView

_CLOSE = "Close each mapping when it is no longer needed."


def find(view: NodeView) -> Iterator[Case]:
    for cause in find_causes(view, "ipc-import-pile-up", "ipc-mapping", "unowned"):
        if judgement := judge_pile(cause):
            summary = "{bytes} in {count} IPC mapping{s} whose owner is unknown"
            advice = "Trace the exporting process in the same run to see whether it freed them."
            yield Case(cause, judgement, summary, (_CLOSE, advice))
    for cause in find_causes(view, "ipc-open-pile-up", "ipc-mapping", "shared"):
        judgement = judge_pile(cause)
        if judgement and judgement.verdict == LEAK and _outnumbers_exports(cause):
            summary = "{count} open{s} of memory that its owner still has, never closed"
            yield Case(cause, judgement, summary, (_CLOSE,))


def _outnumbers_exports(cause: Cause) -> bool:
    """Otherwise the exports themselves pile up, and are the finding."""
    owners = {holding.owner for holding in cause.holdings}
    exports = (
        each for each in cause.view.node.holdings if each.state == "mapped" and each.owner in owners
    )
    most_opens = max(sum(h.peak_count for h in group) for group in cause.by_holder.values())
    return most_opens > 1.5 * sum(holding.peak_count for holding in exports)
