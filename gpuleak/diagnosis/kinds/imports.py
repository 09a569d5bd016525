"""Imports that pile up although no owner was seen to free anything."""

from collections.abc import Iterator

from gpuleak.diagnosis.causes import Cause, JudgedCause, find_causes
from gpuleak.diagnosis.judge.folding import judge_causes
from gpuleak.diagnosis.kinds.stranded import HOLDERS
from gpuleak.diagnosis.model import BOUNDED
from gpuleak.diagnosis.node_view import NodeView

_CLOSE = "Close each when it is no longer needed."
_TRACE_BOTH = "Trace the exporting process in the same run to see whether it freed them."

_UNOWNED = (
    ("ipc-import-pile-up", "ipc-mapping", "{bytes} in {count} IPC mapping{s}"),
    ("import-pile-up", "memory-mapping pool-import", "{bytes} in {count} imported mapping{s}"),
    ("imported-handle-pile-up", "memory-handle", "{count} imported handle{s}"),
)
_SHARED = (("ipc-open-pile-up", "ipc-mapping"), ("import-reference-pile-up", "memory-handle"))


def find(view: NodeView) -> Iterator[JudgedCause]:
    for kind, references, noun in _UNOWNED:
        for cause, judgement in judge_causes(find_causes(view, kind, references, "unowned")):
            yield JudgedCause(
                cause, judgement, noun + " whose owner is unknown", (_CLOSE, _TRACE_BOTH)
            )
    for kind, references in _SHARED:
        for cause, judgement in judge_causes(find_causes(view, kind, references, "shared")):
            if judgement.verdict != BOUNDED and _outnumbers_exports(cause):
                summary = "{count} open{s} of memory that its owner still has, never closed"
                yield JudgedCause(cause, judgement, summary, (_CLOSE,), "none")
    descriptors = find_causes(view, "descriptor-pile-up", "descriptor", "shared open")
    for cause, judgement in judge_causes(descriptors):
        summary = "{count} open descriptor{s} of GPU memory"
        yield JudgedCause(cause, judgement, summary, (HOLDERS["descriptor"][2],), "none")


def _outnumbers_exports(cause: Cause) -> bool:
    """Whether the same memory is opened again and again.

    Otherwise the exports themselves pile up, and are the finding.
    """
    owners = {holding.owner for holding in cause.holdings}
    exports = (
        each for each in cause.view.node.holdings if each.state == "mapped" and each.owner in owners
    )
    most_opens = max(sum(h.peak_count for h in group) for group in cause.by_holder.values())
    return most_opens > 1.5 * sum(holding.peak_count for holding in exports)
