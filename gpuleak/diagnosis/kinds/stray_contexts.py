"""Contexts that ranks open on another rank's GPU before choosing their own."""

from collections import defaultdict
from collections.abc import Iterator

from gpuleak.diagnosis.causes import Cause, JudgedCause, find_causes
from gpuleak.diagnosis.judge.evidence import Judgement
from gpuleak.diagnosis.model import BOUNDED
from gpuleak.diagnosis.node_view import NodeView
from gpuleak.trace.model import Holding

_ONCE = Judgement(BOUNDED, "Each process pays it once, on a GPU where it allocates nothing.")
_ADVICE = "Choose each rank's device before any other CUDA call, or set its CUDA_VISIBLE_DEVICES."


def find(view: NodeView) -> Iterator[JudgedCause]:
    allocates_on: dict[int, set[int | None]] = defaultdict(set)
    for holding in view.node.holdings:
        if holding.state in ("private", "unused") and holding.memory == "device":
            allocates_on[holding.holder.process].add(holding.device)

    def is_stray(context: Holding) -> bool:
        process = context.holder.process
        opened_ns = view.node.processes[process].first_context_ns
        # A process that allocates nowhere is taken to mean the device that it opened last.
        own = allocates_on[process] or {max(opened_ns, key=opened_ns.__getitem__, default=None)}
        others = (each for at, each in enumerate(view.node.processes) if at != process)
        return context.device not in own and any(
            context.device in e.first_context_ns for e in others
        )

    for cause in find_causes(view, "stray-context", "context", "open"):
        if strays := list(filter(is_stray, cause.holdings)):
            summary = "{bytes} in {count} context{s} on another process's GPU"
            labels = ("Opened by", "Opened by")
            yield JudgedCause(
                Cause(cause.key, view, strays), _ONCE, summary, (_ADVICE,), "overhead", labels
            )
