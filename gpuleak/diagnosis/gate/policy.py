"""Whether a run passes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpuleak.diagnosis.gate.comparison import no_worse_than
from gpuleak.diagnosis.gate.suppressions import Suppression, find_covering
from gpuleak.diagnosis.model import BOUNDED, LEAK, UNDECIDED, Diagnosis, Finding
from gpuleak.system.units import MIB, format_bytes, format_exit

PASSED, FAILED, INCONCLUSIVE = 0, 1, 3


class Policy(NamedTuple):
    """The budgets, baseline and suppressions of `check`, as docs/ci.md explains them.

    A budget of None is not set. Misuse has no budget.
    """

    max_bytes: float | None = None
    max_count: float | None = None
    max_rate: float | None = None
    max_unexplained: float | None = None
    max_undecided: float = 64 * MIB
    baseline: Diagnosis | None = None
    suppressions: Sequence[Suppression] = ()
    max_undecided_count: float = 8
    max_growth: float | None = None
    max_bytes_per_step: float | None = None
    max_bytes_per_rank: float | None = None


class GateResult(NamedTuple):
    """Whether a run passes its policy, and why."""

    exit_status: int
    reason: str
    failing: list[Finding]
    excused: dict[str, str]
    """For a finding's id, why it does not count."""
    overruns: list[str]
    """A phrase for each budget that was exceeded."""
    doubts: list[str]
    """Why too little is known to pass."""
    uses: dict[Suppression, int]
    """How many findings each suppression excused."""


def evaluate(diagnosis: Diagnosis, policy: Policy = Policy()) -> GateResult:  # noqa: B008
    """Applies a policy to a diagnosis. A failure wins over a doubt."""
    excused: dict[str, str] = {}
    uses: Counter[Suppression] = Counter(dict.fromkeys(policy.suppressions, 0))
    known = no_worse_than(policy.baseline, diagnosis) if policy.baseline else set()
    for finding in (each for each in diagnosis.findings if each.verdict != BOUNDED):
        if covering := find_covering(finding, policy.suppressions):
            uses.update(covering)
            excused[finding.id] = f"suppressed by {covering[0].origin}"
        elif finding.id in known:
            excused[finding.id] = "no worse than in the baseline"
    leaks = [each for each in diagnosis.failing if each.verdict == LEAK and each.id not in excused]
    overruns = list(_leak_overruns(leaks, policy))
    if not overruns:
        excused |= {each.id: "within budget" for each in leaks if _has_budget(each, policy)}
    overruns += _growth_overruns(diagnosis, policy)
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
    elif diagnosis.verdict == UNDECIDED:
        reason = "no leak or misuse, and what is undecided is within its limit"
    if (
        failing
        and policy.max_bytes_per_step is not None
        and not any(e.iteration_mark for e in failing)
    ):
        reason += "; max-bytes-per-step needs marks, and the program set none"
    return GateResult(status, reason, failing, excused, overruns, doubts, dict(uses))


def _has_budget(leak: Finding, policy: Policy) -> bool:
    """Whether a budget is set that applies to this leak.

    A budget covers only what it can measure: bytes say nothing of leaked descriptors.
    """
    if leak.kind == "unexplained-growth" and policy.max_unexplained is not None:
        return leak.size_bytes <= policy.max_unexplained
    return bool(
        (policy.max_bytes is not None and leak.size_bytes)
        or (policy.max_count is not None and leak.count)
        or (policy.max_rate is not None and leak.rate_bytes_per_s)
        or (policy.max_bytes_per_step is not None and leak.bytes_per_iteration)
        or (policy.max_bytes_per_rank is not None and any(leak.bytes_by_holder))
    )


def _leak_overruns(leaks: Sequence[Finding], policy: Policy) -> Iterator[str]:
    by_rank: Counter[object] = Counter()
    for leak in leaks:
        for name, size_bytes in zip(leak.holder.processes, leak.bytes_by_holder, strict=False):
            by_rank[name if name.rank is None else name.rank] += size_bytes
    for limit, amount, show in (
        (
            policy.max_bytes_per_step,
            sum(each.bytes_per_iteration or 0 for each in leaks),
            lambda n: f"{format_bytes(n)} a step",
        ),
        (
            policy.max_bytes_per_rank,
            max(by_rank.values(), default=0),
            lambda n: f"{format_bytes(n)} in one rank",
        ),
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


def _growth_overruns(diagnosis: Diagnosis, policy: Policy) -> Iterator[str]:
    """A phrase for each budget of growth that was exceeded.

    These go by figures alone, whatever the verdicts and whatever excuses those.
    """
    own = max((each.job_growth_bytes or 0 for each in diagnosis.devices), default=0)
    for limit, amount, name in (
        (policy.max_unexplained, diagnosis.growth.unexplained_bytes or 0, "unexplained growth"),
        (policy.max_growth, own, "growth on one device"),
    ):
        if limit is not None and amount > limit:
            yield f"{format_bytes(amount)} of {name} is over the budget of {format_bytes(limit)}"


def _doubts(diagnosis: Diagnosis, policy: Policy, excused: dict[str, str]) -> Iterator[str]:
    """A phrase for each reason why too little is known to pass."""
    if diagnosis.exit_status:
        yield f"the command {format_exit(diagnosis.exit_status)}"
    yield from (f"part of the run was not seen. {gap}" for gap in diagnosis.gaps)
    if policy.max_unexplained is not None and diagnosis.growth.unexplained_bytes is None:
        yield "unexplained growth has a budget, and was not measured"
    measured = (each.job_growth_bytes is not None for each in diagnosis.devices)
    if policy.max_growth is not None and not any(measured):
        yield "growth has a budget, and was not measured"
    undecided = [e for e in diagnosis.findings if e.verdict == UNDECIDED and e.id not in excused]
    if (size_bytes := sum(each.size_bytes for each in undecided)) > policy.max_undecided:
        limit = format_bytes(policy.max_undecided)
        yield f"{format_bytes(size_bytes)} is undecided, more than {limit}"
    count = sum(each.count for each in undecided if not each.size_bytes)
    if count > policy.max_undecided_count:
        yield f"{count:,} references are undecided, more than {policy.max_undecided_count:,.0f}"
