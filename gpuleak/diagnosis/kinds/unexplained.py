"""Growth in the job's own processes that no traced call accounts for. No one is accused."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuleak.diagnosis.causes import CauseKey
from gpuleak.diagnosis.findings import finding_id
from gpuleak.diagnosis.model import LEAK, UNDECIDED, Finding, Party, in_rank_order
from gpuleak.diagnosis.reconcile import DeviceAccount
from gpuleak.diagnosis.trend import keeps_rising, slice_troughs
from gpuleak.units import MIB, format_bytes

_KEY = CauseKey("unexplained-growth", "device", "", None, ("", "", 0))
_NOISE_BYTES = 32 * MIB
_FEWEST_STEPS = 10
_ADVICE = "Look for calls that gpuleak does not trace: docs/calls.md lists those it does."
_ADVICE_WITHOUT_HOOK = (
    "NVML charges stranded memory to its holder, so the process that grows may not be the one that "
    "allocates. Trace the calls to find the cause."
)


class _Rise(NamedTuple):
    account: DeviceAccount
    size_bytes: int
    seconds: float


def find(accounts: Sequence[DeviceAccount]) -> list[Finding]:
    rises = [rise for rise in map(_rise, accounts) if rise]
    if not rises:
        return []
    size_bytes = sum(rise.size_bytes for rise in rises)
    observed = sum(account.observed_bytes for account in accounts)
    is_ours = any(rise.account.knows_our_pids for rise in rises)
    users = {rise.account.view.name(user) for rise in rises for user in rise.account.users}
    reason = "The job's processes keep growing although no traced call accounts for it."
    if not is_ours:
        reason = (
            "The device keeps growing, and NVML does not say in which process. "
            "A run alone on the GPU, or in the host's pid namespace, would decide."
        )
    finding = Finding(
        id=finding_id(_KEY),
        kind=_KEY.kind,
        verdict=LEAK if is_ours else UNDECIDED,
        memory="device",
        size_bytes=size_bytes,
        peak_bytes=size_bytes,
        count=0,
        summary=f"{format_bytes(size_bytes)} of unexplained growth",
        reason=reason,
        holder=Party("", None, None, in_rank_order(users), (), None, None),
        owner=None,
        rate_bytes_per_s=sum(rise.size_bytes / rise.seconds for rise in rises),
        share_of_growth=round(size_bytes / observed, 4) if observed > 0 else None,
        advice=(_ADVICE if any(map(_has_hook, rises)) else _ADVICE_WITHOUT_HOOK,),
    )
    return [finding]


def _has_hook(rise: _Rise) -> bool:
    return any(rise.account.view.node.processes[user].calls for user in rise.account.users)


def _rise(account: DeviceAccount) -> _Rise | None:
    samples = [each for each in account.samples if each.is_settled]
    if not account.users or len(samples) < _FEWEST_STEPS:
        return None
    times_ns = account.view.times_ns[[each.moment for each in samples]]
    residuals = np.array([account.own_residual_bytes(each) for each in samples])
    # Up to its top, since what follows is teardown; but a long calm there means it levelled off.
    top = int(np.argmax(residuals))
    rise_ns = int(times_ns[top] - times_ns[0])
    if not rise_ns or times_ns[-1] - times_ns[top] > 1.5 * rise_ns:
        return None
    floor = np.minimum.accumulate(residuals[top::-1])[::-1]
    troughs = slice_troughs(times_ns[: top + 1], residuals[: top + 1])
    size_bytes = int(floor[-1] - floor[0])
    # Page tables grow with the memory that they map.
    noise_bytes = max(_NOISE_BYTES, int(np.ptp(account.traced_bytes)) // 50)
    if (
        troughs[-1] - troughs[1] > noise_bytes
        and np.count_nonzero(np.diff(floor)) >= _FEWEST_STEPS
        and np.count_nonzero(np.diff(troughs)) >= 6
        and keeps_rising(troughs - troughs[0], 0)
    ):
        return _Rise(account, size_bytes, rise_ns / 1e9)
    return None
