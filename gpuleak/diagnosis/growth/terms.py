"""Findings for terms of the growth line that rise with no cause to name. No one is accused."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from gpuleak.diagnosis.causes import CauseKey
from gpuleak.diagnosis.findings.attribution import with_processes
from gpuleak.diagnosis.findings.identity import finding_id
from gpuleak.diagnosis.growth import kept_exports
from gpuleak.diagnosis.growth.device_summary import DeviceSummary, share_of
from gpuleak.diagnosis.growth.reconcile import DeviceAccount
from gpuleak.diagnosis.judge.constants import UNCHARGED_SHARE
from gpuleak.diagnosis.judge.evidence import Judgement
from gpuleak.diagnosis.judge.terms import Rise, judge_term
from gpuleak.diagnosis.model import (
    LEAK,
    SEVERITY,
    UNDECIDED,
    Attribution,
    Finding,
    Growth,
    in_rank_order,
)
from gpuleak.diagnosis.pools import is_segment
from gpuleak.diagnosis.stacks.reading import NOWHERE
from gpuleak.system.units import format_bytes

_UNTRACED = "Look for calls that gpuleak does not trace: docs/calls.md lists those it does."
_WITHOUT_HOOK = (
    "{} charges stranded memory to its holder, so the process that grows may not be the one that "
    "allocates. Trace the calls to find the cause."
)
_COPIED_DESCRIPTOR = (
    "{} charges it to no process, and the job exported memory as descriptors. Look for copies of "
    "those that stay open: made by dup or fork, or received and never imported."
)
_UNKNOWN_PROCESS = (
    "The device keeps growing, and {} does not say in which process. "
    "A run alone on the GPU, or in the host's pid namespace, would decide."
)


class _Term(NamedTuple):
    """A term of the growth line that can become a finding."""

    kind: str
    noun: str
    find: Callable[[DeviceAccount], tuple[Rise, str] | None]
    """Returns its rise and the advice."""

    def summary(self, size_bytes: int) -> str:
        return f"{format_bytes(size_bytes)} of {self.noun}"


def _unexplained(account: DeviceAccount) -> tuple[Rise, str] | None:
    if not (rise := judge_term(account, account.residual_bytes, is_mixed=False)):
        return None
    if kept_exports.match(account):
        return rise, kept_exports.ADVICE
    processes, source = account.view.node.processes, account.vendor.source
    has_hook = any(processes[user].calls for user in account.users)
    advice = _UNTRACED if has_hook else _WITHOUT_HOOK.format(source)
    if account.knows_our_pids:
        own = judge_term(account, account.own_residual_bytes, is_mixed=False)
        if own and own.judgement.verdict == LEAK:
            return rise, advice
        if _has_exported(account, rise.size_bytes):
            return rise, _COPIED_DESCRIPTOR.format(source)
        if not own and rise.size_bytes <= UNCHARGED_SHARE * np.ptp(account.readings.others_bytes):
            return None
    if rise.judgement.verdict == LEAK:
        rise = rise._replace(judgement=Judgement(UNDECIDED, _UNKNOWN_PROCESS.format(source)))
    return rise, advice


def _has_exported(account: DeviceAccount, size_bytes: int) -> bool:
    """Whether about so much has passed through descriptors."""
    view = account.view
    descriptors = [e for e in view.node.holdings if e.kind == "descriptor" and e.levels]
    largest = max((each.peak_bytes for each in view.node.holdings if each.counted), default=0)
    return 2 * largest * sum(each.levels[-1].entered for each in descriptors) >= size_bytes


def _overhead(account: DeviceAccount) -> tuple[Rise, str] | None:
    rise = judge_term(account, account.readings.overhead_bytes, is_mixed=True)
    if rise is None or 2 * account.overhead_of(account.judged_causes) >= rise.size_bytes:
        return None
    return rise, (
        "It appeared as contexts, streams, modules or arrays were made, or limits raised. "
        "--verbose shows how many of each stay open."
    )


def _other_allocations(account: DeviceAccount) -> tuple[Rise, str] | None:
    view = account.view
    apart = {id(each): each for judged in account.judged_causes for each in judged.cause.holdings}
    for each in account.holdings:
        if is_segment(each) or not view.selection.has_holding(view.node, each):
            apart[id(each)] = each
    sizes = account.traced_bytes - account.bytes_of(each for each in apart.values() if each.counted)
    rise = judge_term(account, sizes[account.readings.moments], is_mixed=True)
    advice = "No process or kind of allocation piles up by itself. Look for processes that do."
    return (rise, advice) if rise and not rise.judgement.is_peak else None


_TERMS = (
    _Term("unexplained-growth", "unexplained growth", _unexplained),
    _Term("overhead-growth", "growth in driver overhead", _overhead),
    _Term("other-allocations-growth", "growth in other allocations", _other_allocations),
)


class GrowingTerm(NamedTuple):
    """A term that keeps rising on one device, as the finding that it would be alone."""

    finding: Finding
    device: DeviceSummary


def find_growing_terms(account: DeviceAccount, device: DeviceSummary) -> Iterator[GrowingTerm]:
    for term in _TERMS:
        if not (found := term.find(account)):
            continue
        rise, advice = found
        users = in_rank_order(map(account.view.name, account.users))
        finding = Finding(
            id=finding_id(CauseKey(term.kind, "device", "", None, NOWHERE)),
            kind=term.kind,
            verdict=rise.judgement.verdict,
            memory="device",
            size_bytes=rise.size_bytes,
            peak_bytes=rise.size_bytes,
            count=0,
            summary=term.summary(rise.size_bytes),
            reason=rise.judgement.reason,
            holder=Attribution("", None, None, users, (), None, None),
            owner=None,
            rate_bytes_per_s=rise.bytes_per_s,
            advice=(advice,),
        )
        if advice is kept_exports.ADVICE:
            finding = kept_exports.explain(finding, account)
        yield GrowingTerm(finding, device)


def join_terms(growing: Sequence[GrowingTerm], growth: Growth) -> Iterator[Finding]:
    """A finding for each term that keeps rising on some device.

    It also adds their rates to the devices.
    """
    for finding, device in growing:
        device.add_rate(finding.rate_bytes_per_s or 0)
    for term in _TERMS:
        if not (parts := [each for each, _ in growing if each.kind == term.kind]):
            continue
        lead = min(parts, key=lambda each: SEVERITY.index(each.verdict))
        size_bytes = sum(each.size_bytes for each in parts)
        users = (name for each in parts for name in each.holder.processes)
        yield replace(
            lead,
            size_bytes=size_bytes,
            peak_bytes=size_bytes,
            summary=term.summary(size_bytes),
            holder=with_processes(lead.holder, users),
            rate_bytes_per_s=sum(each.rate_bytes_per_s or 0 for each in parts) or None,
            share_of_growth=share_of(growth, size_bytes),
        )
