"""Judges stranded memory that gpuleak gave back, by what the job would have kept without it."""

from collections.abc import Sequence

from gpuleak.diagnosis.causes import Cause
from gpuleak.diagnosis.judge.evidence import Judgement
from gpuleak.diagnosis.model import BOUNDED, LEAK, UNDECIDED
from gpuleak.diagnosis.node_view import NodeView
from gpuleak.diagnosis.reclaiming import is_reclaimed
from gpuleak.system.reclaim_board import MOST_RESERVED_BYTES, MOST_RESERVED_COUNT

_NEEDED = Judgement(LEAK, "An allocation succeeded only after it was reclaimed.")
_TOO_MUCH = Judgement(LEAK, "Without reclaiming, the device would have been full.")
_LEVELLED_BY_US = Judgement(
    UNDECIDED, "It levelled off once reclaiming let addresses be used again, which may be why."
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


def allowing_for_reuse(cause: Cause, judgement: Judgement) -> Judgement:
    """A cache drops a stale entry when its address comes back, and past the cap that is sooner."""
    if judgement.verdict != BOUNDED or not any(map(is_reclaimed, cause.holdings)):
        return judgement
    for process in cause.by_holder:
        owed = cause.view.series(
            e for e in cause.view.node.holdings if is_reclaimed(e) and e.holder.process == process
        )
        if owed.counts.max() >= MOST_RESERVED_COUNT or owed.size_bytes.max() >= MOST_RESERVED_BYTES:
            return _LEVELLED_BY_US
    return judgement
