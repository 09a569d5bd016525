"""Registrations that pile up, and those that outlive their memory."""

from collections.abc import Iterator

from gpuleak.diagnosis.causes import Cause, JudgedCause, find_causes
from gpuleak.diagnosis.judge.folding import judge_causes
from gpuleak.diagnosis.kinds.stranded import judge_stranded
from gpuleak.diagnosis.model import BOUNDED, LEAK
from gpuleak.diagnosis.node_view import NodeView

_REGISTRATIONS = "registration upper-registration host-registration"
_DEREGISTER = "Deregister each buffer before it is freed."
_IN_CACHE = "The layer below the program's call keeps it. Limit that cache, or reuse buffers."


def find(view: NodeView) -> Iterator[JudgedCause]:
    never_closed = {
        cause.key.place: JudgedCause(
            cause, judgement, "{count} registration{s}, never closed", (_DEREGISTER,), "none"
        )
        for cause, judgement in judge_causes(
            find_causes(view, "registration-handle-pile-up", "upper-registration", "delegated")
        )
        if judgement.verdict == LEAK
    }
    delegating = {
        view.stacks[each.holder.stack].place
        for each in view.holdings_of("upper-registration", "delegated")
    }
    unmatched = dict(never_closed)
    for judged in _lowest_layer(view):
        place = judged.cause.stack.place
        # If the program keeps its own handles open, no cache below is to blame.
        if place in never_closed or judged.cause.holdings[0].kind == "upper-registration":
            judged = judged._replace(offers_remedies=False)
            if judged.judgement.verdict == LEAK:
                unmatched.pop(place, None)
        elif place in delegating:
            judged = judged._replace(advice=(_IN_CACHE,))
        yield judged
    yield from unmatched.values()


def _lowest_layer(view: NodeView) -> Iterator[JudgedCause]:
    for cause, judgement in judge_causes(
        find_causes(view, "registration-pile-up", _REGISTRATIONS, "open")
    ):
        summary = f"{{bytes}} of {cause.key.memory} memory in {{count}} registration{{s}}"
        yield JudgedCause(cause, judgement, summary, (_DEREGISTER,))
    for kind, references, noun, advice in (
        ("stranded-registration", _REGISTRATIONS, "registration", _DEREGISTER),
        ("stranded-multicast-binding", "multicast-binding", "multicast binding", "Unbind each."),
    ):
        for cause, judgement in judge_stranded(find_causes(view, kind, references, "stranded")):
            if not (judgement.verdict == BOUNDED and _is_replaced_on_reuse(cause)):
                summary = (
                    f"{{bytes}} of freed {cause.key.memory} memory still in {{count}} {noun}{{s}}"
                )
                yield JudgedCause(cause, judgement, summary, (advice,))


def _is_replaced_on_reuse(cause: Cause) -> bool:
    """Whether it is a cache that finds out about a free when the address comes back.

    Such a cache keeps one or two.
    """
    most = int(cause.series.counts.max())
    return most <= 2 * len(cause.by_holder) and int(cause.series.entered[-1]) >= 3 * most
