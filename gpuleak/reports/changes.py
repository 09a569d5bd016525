"""What `gpuleak diff` prints."""

from collections.abc import Iterator, Sequence

from gpuleak.diagnosis.gate.comparison import GONE, Change
from gpuleak.diagnosis.model import Diagnosis, Finding
from gpuleak.reports import wording
from gpuleak.system.units import format_bytes


def _amount(finding: Finding | None) -> str:
    if finding is None:
        return "nothing"
    amount = f"{finding.verdict}, {format_bytes(finding.size_bytes)} in {finding.count:,}"
    return amount + ", which was reclaimed" * bool(finding.reclaimed_bytes)


def change_lines(old: Diagnosis, new: Diagnosis, changes: Sequence[Change]) -> Iterator[str]:
    if old.simulated or new.simulated:
        which = (
            "Both runs"
            if old.simulated == new.simulated
            else "The old run"
            if old.simulated
            else "The new run"
        )
        yield f"SIMULATED  {which} used a stand-in driver, and no real GPU."
    yield from dict.fromkeys((*old.caveats, *new.caveats))
    if not changes:
        yield "Neither run has a finding."
    for change in changes:
        if finding := change.new or change.old:
            status = "UNSEEN" if change.status == GONE and new.gaps else change.status.upper()
            amounts = f"{_amount(change.old)} -> {_amount(change.new)}"
            yield f"{status:7} {finding.kind} {finding.id}: {amounts}"
            yield f"{'':7} {wording.holding(finding.holder)}"
    for name, diagnosis in (("Old", old), ("New", new)):
        yield f"{name} growth: {wording.growth(diagnosis.growth)}"
        yield from (f"{name} run, not seen: {gap}" for gap in diagnosis.gaps)


def changes_as_data(old: Diagnosis, new: Diagnosis, changes: Sequence[Change]) -> dict[str, object]:
    """What `diff --format json` prints."""

    def figures(finding: Finding | None) -> dict[str, object] | None:
        if finding is None:
            return None
        return {
            "verdict": finding.verdict,
            "bytes": finding.size_bytes,
            "count": finding.count,
        }

    runs = {
        name: {"simulated": each.simulated, "gaps": each.gaps}
        for name, each in (("old", old), ("new", new))
    }
    rows = [
        {
            "status": each.status,
            "id": finding.id,
            "kind": finding.kind,
            "old": figures(each.old),
            "new": figures(each.new),
        }
        for each in changes
        if (finding := each.new or each.old)
    ]
    return {"schema_version": 1, **runs, "changes": rows}
