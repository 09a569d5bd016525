"""Two runs side by side. Findings are matched by their ids and their call paths."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from gpuleak.diagnosis.model import BOUNDED, SEVERITY, Diagnosis, Finding
from gpuleak.system.units import MIB

NEW, WORSE, SAME, BETTER, GONE = "new", "worse", "same", "better", "gone"
_ORDER = (NEW, WORSE, SAME, BETTER, GONE)


class Change(NamedTuple):
    """What became of one finding between two runs."""

    status: str
    old: Finding | None
    new: Finding | None


def is_worse(new: Finding, old: Finding) -> bool:
    """Whether a finding has a worse verdict, or grew by more than runs differ by themselves."""
    if new.verdict != old.verdict:
        return SEVERITY.index(new.verdict) < SEVERITY.index(old.verdict)
    if new.size_bytes or old.size_bytes:
        return new.size_bytes > 1.1 * old.size_bytes + 2 * MIB
    return new.count > 1.1 * old.count + 1


def _is_same(new: Finding, old: Finding) -> bool:
    """Whether two runs' findings share their id or a call path.

    The id alone is not enough: the frame that names a path depends on the other paths of its run.
    """
    return new.id == old.id or not set(new.path_ids).isdisjoint(old.path_ids)


def no_worse_than(baseline: Diagnosis, diagnosis: Diagnosis) -> set[str]:
    """The ids of the findings that a baseline excuses."""
    known, found = (
        [e for e in run.findings if e.verdict != BOUNDED] for run in (baseline, diagnosis)
    )
    # Release 0.2 compared whole lines, and its traces show less than those of today.
    is_legacy = baseline.launch_count is None
    matches = _shares_a_line if is_legacy else _is_same
    excused = set()
    for finding in found:
        if before := [each for each in known if matches(finding, each)]:
            now = _sum_of([e for e in found if any(matches(e, each) for each in before)])
            old = _sum_of(before)
            if not is_worse(now, replace(old, verdict=now.verdict) if is_legacy else old):
                excused.add(finding.id)
    return excused


def _shares_a_line(new: Finding, old: Finding) -> bool:
    return not {new.id, *new.legacy_ids}.isdisjoint({old.id, *old.legacy_ids})


def _sum_of(findings: Sequence[Finding]) -> Finding:
    """The worst of the findings, with the bytes and count of them all."""
    return replace(
        min(findings, key=lambda each: SEVERITY.index(each.verdict)),
        size_bytes=sum(each.size_bytes for each in findings),
        count=sum(each.count for each in findings),
    )


def compare(old: Diagnosis, new: Diagnosis) -> list[Change]:
    """Pairs the findings of two runs, and says how each changed. New ones come first."""
    earlier = {finding.id: finding for finding in old.findings}
    changes = []
    for finding in new.findings:
        alike = (each.id for each in earlier.values() if _is_same(finding, each))
        match = finding.id if finding.id in earlier else next(alike, "")
        if (before := earlier.pop(match, None)) is None:
            status = NEW
        elif is_worse(finding, before):
            status = WORSE
        else:
            status = BETTER if is_worse(before, finding) else SAME
        changes.append(Change(status, before, finding))
    changes += (Change(GONE, finding, None) for finding in earlier.values())
    return sorted(changes, key=lambda change: _ORDER.index(change.status))
