"""Judges stranded memory that gpuleak gave back, by what the job would have kept without it."""

from collections.abc import Sequence

from gpuleak.diagnosis.causes import Cause
from gpuleak.diagnosis.judge.evidence import Judgement
from gpuleak.diagnosis.judge.folding import judge_causes
from gpuleak.diagnosis.model import LEAK, UNDECIDED
from gpuleak.diagnosis.node_view import NodeView
from gpuleak.diagnosis.reclaiming import is_reclaimed
from gpuleak.system.reclaim_board import MOST_RESERVED_BYTES, MOST_RESERVED_COUNT

_NEEDED = Judgement(LEAK, "An allocation succeeded only after it was reclaimed.")
_TOO_MUCH = Judgement(LEAK, "Without reclaiming, the device would have been full.")
_UNTIL_THE_CAP = Judgement(LEAK, "It kept growing until reclaiming let addresses be used again.")
_LEVELLED_BY_US = Judgement(
    UNDECIDED, "Reclaiming let addresses be used again, which hides how far it would have grown."
)


def _would_have_been_full(view: NodeView) -> bool:
    for index, device in enumerate(view.node.devices):
        owed = view.series(e for e in view.node.holdings if is_reclaimed(e) and e.device == index)
        sizes = (each.used_bytes + int(owed.size_bytes[each.moment]) for each in device.samples)
        if device.total_bytes and max(sizes, default=0) > device.total_bytes:
            return True
    return False


def certain_leak(causes: Sequence[Cause]) -> tuple[Cause, Judgement] | None:
    """If the job could not have run without reclaiming, the largest cause that was reclaimed."""
    reclaimed = [each for each in causes if any(map(is_reclaimed, each.holdings))]
    if not reclaimed:
        return None
    largest = max(reclaimed, key=lambda each: each.series.size_bytes.max())
    if any(each.retried_count for each in largest.view.node.processes):
        return largest, _NEEDED
    return (largest, _TOO_MUCH) if _would_have_been_full(largest.view) else None


def _cap_moment(view: NodeView, process: int) -> int | None:
    """When a process had reserved as much as it may."""
    owed = view.series(
        each for each in view.node.holdings if is_reclaimed(each) and each.holder.process == process
    )
    is_capped = (owed.counts >= MOST_RESERVED_COUNT) | (owed.size_bytes >= MOST_RESERVED_BYTES)
    return int(is_capped.argmax()) if is_capped.any() else None


def allowing_for_reuse(cause: Cause, judgement: Judgement) -> Judgement:
    """A cache drops a stale entry when its address comes back, and past the cap that is sooner.

    So only the time before the cap shows what the job would have kept.
    """
    view = cause.view
    if judgement.verdict == LEAK or not any(map(is_reclaimed, cause.holdings)):
        return judgement
    moments = (_cap_moment(view, process) for process in cause.by_holder)
    moment = min((each for each in moments if each is not None), default=None)
    if moment is None or cause.series.entered[moment] == cause.series.entered[cause.work_end]:
        return judgement
    until_ns = int(view.times_ns[moment])
    if view.from_ns < until_ns < view.to_ns:
        selection = view.selection._replace(end=f"{until_ns / 1e9:.9f}s")
        earlier = Cause(
            cause.key, NodeView(view.trace, view.node, view.stacks, selection), cause.holdings
        )
        if any(each.verdict == LEAK for _, each in judge_causes([earlier])):
            return _UNTIL_THE_CAP
    return _LEVELLED_BY_US
