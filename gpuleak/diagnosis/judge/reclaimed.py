"""Judges stranded memory that gpuleak gave back, by what the job would have kept without it."""

from collections.abc import Sequence

from gpuleak.diagnosis.causes import Cause
from gpuleak.diagnosis.judge.evidence import Judgement
from gpuleak.diagnosis.model import BOUNDED, LEAK, UNDECIDED
from gpuleak.diagnosis.reclaiming import is_reclaimed
from gpuleak.system.reclaim_board import MOST_RESERVED_BYTES, MOST_RESERVED_COUNT

_NEEDED = Judgement(LEAK, "An allocation succeeded only after it was reclaimed.")
_TOO_MUCH = Judgement(LEAK, "Without reclaiming it would have outgrown the device.")
_LEVELLED_BY_US = Judgement(
    UNDECIDED, "It levelled off once reclaiming let addresses be used again, which may be why."
)


def _owed_bytes(cause: Cause, device: int) -> int:
    owed = (each for each in cause.holdings if is_reclaimed(each) and each.device == device)
    return int(cause.view.series(owed).size_bytes.max())


def certain_leaks(causes: Sequence[Cause]) -> dict[int, Judgement]:
    """By their indexes, the causes that the job could not have run with, whatever their trend."""
    reclaimed = [at for at, each in enumerate(causes) if any(map(is_reclaimed, each.holdings))]
    if not reclaimed:
        return {}
    node = causes[0].view.node
    found = {
        at: _TOO_MUCH
        for at in reclaimed
        for index, device in enumerate(node.devices)
        if device.total_bytes and _owed_bytes(causes[at], index) > device.total_bytes
    }
    if any(each.retried_count for each in node.processes):
        found[max(reclaimed, key=lambda at: causes[at].series.size_bytes.max())] = _NEEDED
    return found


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
