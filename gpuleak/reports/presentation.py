"""Decides what a report says about a diagnosis, once for all formats."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from gpuleak.diagnosis.kinds.fragmentation import KIND as FRAGMENTATION
from gpuleak.diagnosis.model import (
    BOUNDED,
    CLEAN,
    SEVERITY,
    DeviceReport,
    Diagnosis,
    FailedAllocation,
    Finding,
    ProcessName,
    StackFrame,
)
from gpuleak.diagnosis.remedies.matching import is_any_remedy_in_force
from gpuleak.diagnosis.stacks.spelling import stack_line
from gpuleak.reports import wording
from gpuleak.reports.headline import run_headline, total
from gpuleak.reports.model import (
    BalanceRow,
    BalanceTable,
    Failure,
    Frame,
    Presentation,
    Row,
    ShownDevice,
    ShownFinding,
    Stack,
)
from gpuleak.reports.period import period
from gpuleak.system.units import format_duration

_MOST_SEPARATE_ROWS = 8


def present(diagnosis: Diagnosis) -> Presentation:
    """Puts a diagnosis into words, for a format to lay out."""
    in_order = sorted(diagnosis.findings, key=lambda each: SEVERITY.index(each.verdict))
    shown = [_finding(number, each, diagnosis) for number, each in enumerate(in_order, 1)]
    serious_count = sum(each.verdict != BOUNDED for each in in_order)
    failures = tuple(failures_of(diagnosis))
    failed = (*(each.failed_allocation for each in in_order), *diagnosis.failed_allocations)
    pools = [each.pool for each in failed if each and each.pool]
    has_growth = diagnosis.call_count or diagnosis.attached
    devices = sorted(diagnosis.devices, key=lambda each: -(each.growth.observed_bytes or 0))
    bounded_ids = {each.id for each in in_order[serious_count:]}
    bounded = [
        _bounded_growth(each, bounded_ids) if serious_count else each.growth.findings_bytes or 0
        for each in devices
    ]
    notes = [("Note", note) for note in diagnosis.notes]
    notes += [("Only", diagnosis.selection)] * bool(diagnosis.selection)
    if diagnosis.start_unix_s:
        notes.append(("When", period(diagnosis)))
    return Presentation(
        simulated=wording.SIMULATED if diagnosis.simulated else None,
        headline=run_headline(diagnosis),
        failures=failures,
        until_full=_until_full(diagnosis) if serious_count and not failures else None,
        findings=tuple(shown[:serious_count]),
        stranded=_stranded(in_order[serious_count:]),
        bounded=tuple(shown[serious_count:]),
        gaps=diagnosis.gaps,
        process_growth=tuple(map(wording.process_growth, diagnosis.process_growth)),
        growth=wording.growth(diagnosis.growth, sum(bounded)) if has_growth else None,
        devices=tuple(
            ShownDevice(wording.growth(each.growth, part), each)
            for each, part in zip(devices, bounded, strict=True)
        ),
        needs_chart=diagnosis.verdict != CLEAN or bool(failures),
        balances=tuple(_balances(diagnosis)),
        notes=tuple(notes),
        run=wording.run_summary(diagnosis),
        command=shlex.join(diagnosis.command),
        versions=tuple(diagnosis.versions.items()),
        settings=tuple(diagnosis.settings.items()),
        source=diagnosis.source,
        failure_state=tuple(wording.pool_state(pools[0])) if pools else (),
        reserve=tuple(_reserve(in_order[serious_count:])),
    )


def _bounded_growth(device: DeviceReport, bounded_ids: set[str]) -> int:
    """The part of the findings' term that a report does not list, or 0 if that is not exact."""
    times = [each.time_s for each in device.timeline]
    if device.baseline_s not in times or device.peak_s not in times:
        return 0
    start, peak = times.index(device.baseline_s), times.index(device.peak_s)
    gains = {name: sizes[peak] - sizes[start] for name, sizes in device.bytes_by_finding.items()}
    is_exact = sum(gains.values()) == device.growth.findings_bytes
    return sum(gains.get(name, 0) for name in bounded_ids) if is_exact else 0


def _finding(number: int, finding: Finding, diagnosis: Diagnosis) -> ShownFinding:
    is_remedied = is_any_remedy_in_force(finding.holder, finding.holds, diagnosis.settings)
    if finding.verdict == BOUNDED and is_remedied:
        finding = replace(finding, remedies=())
    return ShownFinding(
        id=finding.id,
        number=number,
        tag=finding.verdict.upper(),
        title=wording.headline(finding),
        brief=wording.brief(finding),
        facts=tuple(wording.facts(finding)),
        steps=tuple(wording.steps(finding)),
        all_steps=tuple(wording.steps(finding, with_alternatives=True)),
        stacks=tuple(_stacks(finding)),
        links=tuple(each for each in finding.links if each.holder != each.owner),
    )


def _stack(title: str, frames: Sequence[StackFrame], site: StackFrame | None) -> Stack:
    return Stack(title, tuple(Frame(stack_line(e), e.source, e == site) for e in frames))


def _stacks(finding: Finding) -> Iterator[Stack]:
    """A finding's stacks: the holder's and the owner's first, then those of the other paths."""
    holder, owner = finding.holder, finding.owner
    shares = {("Holder", holder.stack): 0.0, ("Owner", owner.stack if owner else ()): 0.0}
    for each in finding.variants:
        for key in (("Holder", each.holder_stack), ("Owner", each.owner_stack)):
            shares[key] = shares.get(key, 0) + each.share
    for (role, frames), share in shares.items():
        is_owner = role == "Owner"
        if frames and not (is_owner and ("Holder", frames) in shares):
            part = f" ({share:.0%})" if 0 < share < 0.995 else ""
            yield _stack(
                f"{role}'s stack{part}", frames, owner.site if owner and is_owner else holder.site
            )


def failures_of(diagnosis: Diagnosis) -> Iterator[Failure]:
    """The allocations that ran out of memory, with those that a finding explains first.

    Ranks that fail on one line share an entry.
    """
    explained = [each.failed_allocation for each in diagnosis.findings if each.failed_allocation]
    groups: dict[object, list[FailedAllocation]] = defaultdict(list)
    for each in (*explained, *sorted(diagnosis.failed_allocations, key=lambda e: e.time_s)):
        groups[each.call, each.site or each.stack].append(each)
    for group in groups.values():
        first, text = group[0], wording.failed_allocation(group[0])
        if others := dict.fromkeys(e.process for e in group if e.process != first.process):
            text += f"; also in {wording.processes(list(others))}"
        # A PCI address is the same on each node.
        times_s = {f"{e.process.host} {e.device}": e.time_s for e in reversed(group) if e.device}
        stack = _stack("Failed allocation's stack", first.stack, first.site)
        yield Failure(text, stack, times_s, min(times_s.values(), default=first.time_s))


def _until_full(diagnosis: Diagnosis) -> str | None:
    estimates = (each.seconds_until_full for each in diagnosis.devices)
    seconds = min((each for each in estimates if each is not None), default=None)
    return None if seconds is None else f"in {format_duration(seconds)} at this rate"


def _stranded(bounded: Sequence[Finding]) -> str | None:
    stranded = [each for each in bounded if "stranded" in each.kind or "stranded" in each.summary]
    if len(stranded) > 1:
        return f"{total(stranded)} stranded in {len(stranded):,} places"
    return wording.brief(stranded[0]) if stranded else None


def _reserve(bounded: Sequence[Finding]) -> Iterator[Row]:
    for finding in (each for each in bounded if each.kind == FRAGMENTATION):
        yield "Fragments", f"{finding.summary}, beyond the most that was ever live"
        yield from (("Try", each.setting) for each in finding.remedies[:1])


def _balances(diagnosis: Diagnosis) -> Iterator[BalanceTable]:
    """A table for each kind of reference.

    Processes with equal figures share a row when there are many.
    """
    by_kind = defaultdict(list)
    for balance in diagnosis.balances:
        by_kind[balance.kind].append(balance)
    wanted = {each.holds for each in diagnosis.findings}
    for kind in sorted(by_kind, key=lambda kind: (kind not in wanted, kind)):
        balances = sorted(by_kind[kind], key=lambda e: (e.process.rank or 0, e.process.pid))
        is_folded = len(balances) > _MOST_SEPARATE_ROWS
        groups: dict[tuple[int, ...], list[ProcessName]] = defaultdict(list)
        for number, each in enumerate(balances):
            figures = (each.opens, each.closes, each.closes_in_shutdown)
            groups[(*figures, 0 if is_folded else number)].append(each.process)
        rows = (
            BalanceRow(
                wording.processes(names), (opens, closes, late, max(opens - closes - late, 0))
            )
            for (opens, closes, late, _), names in groups.items()
        )
        noun = wording.kind_noun(kind)
        yield BalanceTable(f"{noun[0].upper()}{noun[1:]}s", tuple(rows))
