"""Two runs side by side. Findings are matched by their ids, which come from names."""

from typing import NamedTuple

from gpuleak.diagnosis.model import SEVERITY, Diagnosis, Finding
from gpuleak.units import MIB

NEW, WORSE, SAME, BETTER, GONE = "new", "worse", "same", "better", "gone"
_ORDER = (NEW, WORSE, SAME, BETTER, GONE)


class Change(NamedTuple):
    status: str
    old: Finding | None
    new: Finding | None


def is_worse(new: Finding, old: Finding) -> bool:
    """Runs differ a little by themselves."""
    if new.verdict != old.verdict:
        return SEVERITY.index(new.verdict) < SEVERITY.index(old.verdict)
    if new.size_bytes or old.size_bytes:
        return new.size_bytes > 1.1 * old.size_bytes + 2 * MIB
    return new.count > 1.1 * old.count + 1


def compare(old: Diagnosis, new: Diagnosis) -> list[Change]:
    earlier = {finding.id: finding for finding in old.findings}
    changes = []
    for finding in new.findings:
        if (before := earlier.pop(finding.id, None)) is None:
            status = NEW
        elif is_worse(finding, before):
            status = WORSE
        else:
            status = BETTER if is_worse(before, finding) else SAME
        changes.append(Change(status, before, finding))
    changes += (Change(GONE, finding, None) for finding in earlier.values())
    return sorted(changes, key=lambda change: _ORDER.index(change.status))
