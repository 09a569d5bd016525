"""Judges memory whose owner has died, by what its holder did next and how long it kept it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuleak.diagnosis.causes import Cause
from gpuleak.diagnosis.judge import constants as c
from gpuleak.diagnosis.judge.evidence import Judgement
from gpuleak.diagnosis.judge.verdicts import worst
from gpuleak.diagnosis.model import BOUNDED, LEAK
from gpuleak.diagnosis.node_view import NodeView
from gpuleak.diagnosis.reclaiming import is_reclaimed
from gpuleak.trace.model import Holding

_KEPT = Judgement(LEAK, "Its owner is dead, and the job went on without releasing it.")


class _Orphan(NamedTuple):
    """A holding whose owner has died."""

    holder: int
    death_ns: int
    was_abrupt: bool
    """Whether the owner died without an orderly exit."""
    until_ns: int
    """Its release, or the end of its holder's work."""

    @property
    def kept_ns(self) -> int:
        return self.until_ns - self.death_ns


def judge_orphans(cause: Cause) -> Judgement | None:
    """The verdict on memory whose owner has died.

    None for ordinary teardown, in which processes end in any order.
    """
    view, judgements = cause.view, []
    for process, holdings in cause.by_holder.items():
        orphans = [orphan for each in holdings if (orphan := _orphan(view, each, holdings))]
        last_work_ns = view.last_work_ns(process)
        # A holder that has let go of one dead owner's memory is given as long for the next.
        grace_ns = 2 * max((e.kept_ns for e in orphans if e.until_ns < last_work_ns), default=0)
        for orphan in orphans:
            if orphan.kept_ns > grace_ns and _was_kept(view, orphan, last_work_ns):
                return _KEPT
            if orphan.kept_ns > c.STRAGGLING_NS:
                reason = f"It outlived its owner by {orphan.kept_ns / 1e9:.1f} s."
                judgements.append(Judgement(BOUNDED, reason))
    return worst(judgements)


def _orphan(view: NodeView, holding: Holding, others: Sequence[Holding]) -> _Orphan | None:
    if holding.owner is None or is_reclaimed(holding):
        return None
    owner = view.node.processes[holding.owner.process]
    if owner.end_ns is None or owner.shutdown_ns is not None or owner.stopped_recording_ns:
        return None
    death, until_ns = view.moment_at(owner.end_ns), view.work_end_ns(holding.holder.process)
    # What gpuleak closed counts as kept until its holder closes it.
    owed = (e for e in others if is_reclaimed(e) and e.owner == holding.owner)
    if len(gone := np.flatnonzero(view.series([holding, *owed]).counts[death:] == 0)):
        until_ns = min(int(view.times_ns[death + gone[0]]), until_ns)
    return _Orphan(holding.holder.process, owner.end_ns, owner.exit_ns is None, until_ns)


def _was_kept(view: NodeView, orphan: _Orphan, last_work_ns: int) -> bool:
    """Whether the holder went on without releasing it, rather than ending in its turn."""
    work, end_ns = view.work([orphan.holder]), view.work_end_ns(orphan.holder)
    at_death, at_release, in_all = (
        int(work[view.moment_at(each)]) for each in (orphan.death_ns, orphan.until_ns, end_ns)
    )
    work_while_kept = at_release - at_death
    if in_all - at_release > c.TEARDOWN_SHARE * work_while_kept:
        return False
    is_most_of_its_work = work_while_kept >= max(c.LONG_CALM_SHARE * in_all, c.CERTAIN_STEPS)
    worked_on_ns = last_work_ns - orphan.death_ns
    if worked_on_ns > (
        c.NOTICE_NS if orphan.was_abrupt or is_most_of_its_work else c.STRAGGLING_NS
    ):
        return True
    # A holder that only waits to be killed in its turn is part of the same crash.
    holder = view.node.processes[orphan.holder]
    if holder.end_ns is not None and holder.exit_ns is None and holder.shutdown_ns is None:
        return False
    is_until_the_end = end_ns - orphan.until_ns < max(orphan.kept_ns, c.CLOSING_NS)
    return orphan.was_abrupt and orphan.kept_ns > c.IDLE_KEEPING_NS and is_until_the_end
