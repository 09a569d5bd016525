"""Whether a run passes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpuleak.diagnosis.comparison import is_worse
from gpuleak.diagnosis.model import BOUNDED, LEAK, UNDECIDED, Diagnosis, Finding
from gpuleak.diagnosis.suppressions import Suppression
from gpuleak.units import MIB, format_bytes, format_exit

PASSED, FAILED, INCONCLUSIVE = 0, 1, 3


class Policy(NamedTuple):
    """A budget of None is not set. Misuse has no budget."""

    max_bytes: float | None = None
    max_count: float | None = None
    max_rate: float | None = None
    max_unexplained: float | None = None
    max_undecided: float = 64 * MIB
    max_undecided_count: float = 8
    baseline: Diagnosis | None = None
    suppressions: Sequence[Suppression] = ()


class Ruling(NamedTuple):
    exit_status: int
    reason: str
    failing: list[Finding]
    excused: dict[str, str]
    """For a finding's id, why it does not count."""
    overruns: list[str]
    doubts: list[str]
    """Why too little is known to pass."""
    uses: dict[Suppression, int]


def rule(diagnosis: Diagnosis, policy: Policy = Policy()) -> Ruling:  # noqa: B008
    excused: dict[str, str] = {}
    uses: Counter[Suppression] = Counter(dict.fromkeys(policy.suppressions, 0))
    known = {each.id: each for each in policy.baseline.findings} if policy.baseline else {}
    for finding in (each for each in diagnosis.findings if each.verdict != BOUNDED):
        if covering := [each for each in policy.suppressions if each.covers(finding)]:
            uses.update(covering)
            excused[finding.id] = f"suppressed by {covering[0].origin}"
        elif finding.id in known and not is_worse(finding, known[finding.id]):
            excused[finding.id] = "no worse than in the baseline"
    leaks = [each for each in diagnosis.failing if each.verdict == LEAK and each.id not in excused]
    overruns = list(_leak_overruns(leaks, policy))
    if not overruns:
        excused |= {each.id: "within budget" for each in leaks if _has_budget(each, policy)}
    unexplained = diagnosis.growth.unexplained_bytes or 0
    if policy.max_unexplained is not None and unexplained > policy.max_unexplained:
        limit = format_bytes(policy.max_unexplained)
        overruns.append(
            f"{format_bytes(unexplained)} of unexplained growth is over the budget of {limit}"
        )
    failing = [each for each in diagnosis.failing if each.id not in excused]
    doubts = list(_doubts(diagnosis, policy, excused))
    status, reason = PASSED, "no leak or misuse in the traced calls"
    if failing or overruns:
        counted = [f"{len(failing)} failing finding{'s' * (len(failing) > 1)}"] if failing else []
        status, reason = FAILED, "; ".join(counted + overruns)
    elif doubts:
        status, reason = INCONCLUSIVE, doubts[0]
    elif excused:
        reason = f"{len(excused)} finding(s) excused, and no other leak or misuse"
    return Ruling(status, reason, failing, excused, overruns, doubts, dict(uses))


def _has_budget(leak: Finding, policy: Policy) -> bool:
    """A budget covers only what it can measure: bytes say nothing of leaked descriptors."""
    if leak.kind == "unexplained-growth" and policy.max_unexplained is not None:
        return leak.size_bytes <= policy.max_unexplained
    return bool(
        (policy.max_bytes is not None and leak.size_bytes)
        or (policy.max_count is not None and leak.count)
        or (policy.max_rate is not None and leak.rate_bytes_per_s)
    )


def _leak_overruns(leaks: Sequence[Finding], policy: Policy) -> Iterator[str]:
    for limit, amount, show in (
        (policy.max_bytes, sum(each.size_bytes for each in leaks), format_bytes),
        (policy.max_count, sum(each.count for each in leaks), lambda n: f"{n:,.0f} references"),
        (
            policy.max_rate,
            sum(e.rate_bytes_per_s or 0 for e in leaks),
            lambda n: f"{format_bytes(n)}/s",
        ),
    ):
        if limit is not None and amount > limit:
            yield f"leaking {show(amount)} is over the budget of {show(limit)}"


def _doubts(diagnosis: Diagnosis, policy: Policy, excused: dict[str, str]) -> Iterator[str]:
    if diagnosis.exit_status:
        yield f"the command {format_exit(diagnosis.exit_status)}"
    yield from (f"part of the run was not seen. {gap}" for gap in diagnosis.gaps)
    if policy.max_unexplained is not None and diagnosis.growth.unexplained_bytes is None:
        yield "unexplained growth has a budget, and was not measured"
    open_findings = (each for each in diagnosis.findings if each.id not in excused)
    undecided = sum(each.size_bytes for each in open_findings if each.verdict == UNDECIDED)
    if undecided > policy.max_undecided:
        limit = format_bytes(policy.max_undecided)
        yield f"{format_bytes(undecided)} is undecided, more than {limit}"
    unsized = (e for e in diagnosis.findings if e.id not in excused and not e.size_bytes)
    if sum(e.count for e in unsized if e.verdict == UNDECIDED) > policy.max_undecided_count:
        yield "x"
