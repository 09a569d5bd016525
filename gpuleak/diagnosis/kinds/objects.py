"""Streams, modules and other objects that pile up. Their bytes are their measured cost."""

import re
from collections.abc import Iterator, Sequence

from gpuleak.diagnosis.causes import Cause, JudgedCause, find_causes
from gpuleak.diagnosis.judge.evidence import Judgement
from gpuleak.diagnosis.judge.folding import judge_causes
from gpuleak.diagnosis.judge.histories import processes_of
from gpuleak.diagnosis.model import BOUNDED, UNDECIDED
from gpuleak.diagnosis.node_view import NodeView
from gpuleak.diagnosis.stacks.libraries import POOLING_LIBRARIES
from gpuleak.trace.model import INSIDE

_NEGLIGIBLE_SHARE = 0.02
_STOCKS = {("PyTorch", "stream"): 128} | {(each, "event"): 1000 for each in POOLING_LIBRARIES}
"""The most objects that a framework keeps for reuse, in one process and on one device."""
_EVENT_CACHES = re.compile(r"c10d::ProcessGroupNCCL|CachingHostAllocator|CUDACachingAllocator")
"""The parts of PyTorch whose events go back to a cache, and never to the user."""
_NOUNS = {
    "array": "array",
    "context": "context",
    "event": "event",
    "executable-graph": "executable graph",
    "external-memory": "external memory import",
    "green-context": "green context",
    "module": "module",
    "multicast": "multicast object",
    "pool": "memory pool",
    "stream": "stream",
    "surface": "surface",
    "texture": "texture",
}


def find(view: NodeView) -> Iterator[JudgedCause]:
    for kind, noun in _NOUNS.items():
        for cause, judgement in judge_causes(
            find_causes(view, f"{kind}-pile-up", kind, "open private mapped")
        ):
            # A bounded set of them is what "driver overhead" means.
            if judgement.verdict != BOUNDED and not _is_stock(cause, judgement):
                has_cost = any(holding.overhead_bytes for holding in cause.holdings)
                summary = f"{{count}} {noun}{{s}}" + ", costing {bytes}" * has_cost
                advice = f"Destroy each {noun} when it is no longer needed, or reuse one."
                yield JudgedCause(
                    cause, judgement, summary, (advice,), "overhead", ("Made by", "Made by")
                )


def _is_stock(cause: Cause, judgement: Judgement) -> bool:
    """PyTorch makes all its streams at once. Events are made whenever the GPU falls behind."""
    stocks = {(each.holder.process, each.device) for each in cause.holdings}
    most = _STOCKS.get((cause.key.library, cause.holdings[0].kind), 0) * len(stocks)
    if not 0 < int(cause.series.counts.max()) <= most:
        return False
    # While such a cache fills, it grows with each step.
    functions = (each.function or "" for each in cause.stack.frames)
    return judgement.verdict == UNDECIDED or any(map(_EVENT_CACHES.search, functions))


def without_companion_objects(judged_causes: Sequence[JudgedCause]) -> Iterator[JudgedCause]:
    """Leaves out objects that pile up only in step with leaking buffers.

    A library may keep an event or a command list with each buffer that leaks. That is the
    buffers' leak.
    """
    leaks = [e for e in judged_causes if e.measure == "size" and e.judgement.verdict != BOUNDED]
    for judged in judged_causes:
        if judged.measure != "overhead" or not any(
            _goes_with(judged.cause, e.cause) for e in leaks
        ):
            yield judged


def _goes_with(objects: Cause, buffers: Cause) -> bool:
    count, buffer_count = (int(each.series.counts.max()) for each in (objects, buffers))
    cost_bytes = sum(each.overhead_bytes for each in objects.holdings)
    # JAX has one event for all the arrays that a call returns.
    is_of_same_line = buffers.holdings[0].state == INSIDE and objects.key.place == buffers.key.place
    fewest = 0 if is_of_same_line and objects.holdings[0].kind == "event" else 0.9 * buffer_count
    return (
        objects.stack.is_known_library
        and objects.key.library == buffers.key.library
        and processes_of(buffers.holdings).issuperset(objects.by_holder)
        and cost_bytes <= _NEGLIGIBLE_SHARE * int(buffers.series.size_bytes.max())
        and fewest - 1 <= count <= 1.1 * buffer_count + 1
    )
