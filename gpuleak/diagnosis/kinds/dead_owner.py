"""Memory whose owner has died, kept by a holder that goes on."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from gpuleak.diagnosis.causes import Case, find_causes, worst
from gpuleak.diagnosis.kinds.stranded import HOLDERS
from gpuleak.diagnosis.model import BOUNDED, LEAK, Finding
from gpuleak.diagnosis.node_view import NodeView
from gpuleak.diagnosis.trend import CLOSING_NS, Judgement
from gpuleak.trace.model import Holding

_NOTICE_NS = 20_000_000
_IDLE_NS = 600_000_000
_STRAGGLING_NS = 1_000_000_000

_KEPT = Judgement(LEAK, "Its owner is dead, and the job went on without releasing it.")
_ADVICE = "Have the holder notice that its peer has gone, and close what it imported from it."


def find(view: NodeView) -> Iterator[Case]:
    for name, (kinds, noun, _) in HOLDERS.items():
        for cause in find_causes(view, f"dead-owner-{name}", kinds, "orphaned"):
            if judgement := worst(_judge_orphan(view, holding) for holding in cause.holdings):
                summary = "{bytes} of a dead process stranded in {count} " + noun
                yield Case(cause, judgement, summary, (_ADVICE,))


def _judge_orphan(view: NodeView, holding: Holding) -> Judgement | None:
    """None for ordinary teardown, in which processes end in any order."""
    if holding.owner is None:
        return None
    owner, holder = (view.node.processes[site.process] for site in (holding.owner, holding.holder))
    if owner.end_ns is None or owner.shutdown_ns is not None or owner.stopped_recording_ns:
        return None
    work_end_ns = view.work_end_ns(holding.holder.process)
    death = view.moment_at(owner.end_ns)
    gone = np.flatnonzero(view.series([holding]).counts[death:] == 0)
    until_ns = min(int(view.times_ns[death + gone[0]]), work_end_ns) if len(gone) else work_end_ns
    kept_ns = until_ns - owner.end_ns
    was_abrupt = owner.exit_ns is None
    last_work_ns = min(holder.last_acquire_ns or 0, work_end_ns)
    if last_work_ns <= until_ns:
        if last_work_ns - owner.end_ns > (_NOTICE_NS if was_abrupt else _STRAGGLING_NS):
            return _KEPT
        # A holder that only waits to be killed in its turn is part of the same crash.
        if holder.end_ns is not None and holder.exit_ns is None and holder.shutdown_ns is None:
            return None
        if was_abrupt and kept_ns > _IDLE_NS and work_end_ns - until_ns < max(kept_ns, CLOSING_NS):
            return _KEPT
    if kept_ns > _STRAGGLING_NS:
        return Judgement(BOUNDED, f"It outlived its owner by {kept_ns / 1e9:.1f} s.")
    return None


def absorb_earlier_life(findings: list[Finding]) -> list[Finding]:
    """While the owner lived, the same mappings were exports that piled up. They count once."""
    for heir in [e for e in findings if e.kind.startswith("dead-owner") and e.verdict == LEAK]:
        for earlier in [each for each in findings if each.kind == "export-still-mapped"]:
            is_same = (earlier.holder.site, earlier.holder.processes) == (
                heir.holder.site,
                heir.holder.processes,
            )
            if is_same and earlier.size_bytes <= heir.size_bytes:
                share = max(heir.share_of_growth or 0, earlier.share_of_growth or 0) or None
                merged = replace(heir, share_of_growth=share)
                findings = [merged if e.id == heir.id else e for e in findings if e is not earlier]
    return findings
