"""Memory that a runtime keeps after an export alone. No traced reference holds it."""

import numpy as np
from msgspec.structs import replace

from gpuleak.diagnosis.findings.attribution import make_attribution
from gpuleak.diagnosis.growth.reconcile import DeviceAccount
from gpuleak.diagnosis.model import Finding
from gpuleak.diagnosis.remedies.matching import find_remedies
from gpuleak.system.units import format_bytes
from gpuleak.trace.model import FREED_EXPORT, Holding

ADVICE = "Reuse the buffers that are shared, or try another release of the runtime."
_TOLERANCE = 0.2


def _freed_exports(account: DeviceAccount) -> list[Holding]:
    holdings = account.view.holdings_of(FREED_EXPORT, "gone")
    return [each for each in holdings if each.device == account.index]


def match(account: DeviceAccount) -> int:
    """The bytes that were exported and freed, if the unexplained growth follows them. Or 0."""
    is_settled = np.array([each.is_settled for each in account.samples])
    freed = account.bytes_of(_freed_exports(account))[account.readings.moments[is_settled]]
    residual = account.residual_bytes[is_settled]
    size_bytes = int(np.ptp(freed))
    return size_bytes if np.ptp(residual - freed) <= _TOLERANCE * size_bytes else 0


def explain(finding: Finding, account: DeviceAccount) -> Finding:
    """Adds the free, the match and the remedy to a finding of unexplained growth."""
    view, runtime = account.view, account.vendor.runtime
    holdings = _freed_exports(account)
    largest = max(holdings, key=lambda each: each.peak_bytes)
    frees = [each.owner for each in holdings if each.owner]
    settings = [view.node.processes[each.holder.process].settings for each in holdings]
    keeper = replace(finding.holder, library=runtime)
    remedies = find_remedies(keeper, FREED_EXPORT, settings, view.trace.command, account.vendor)
    return replace(
        finding,
        reason=f"{finding.reason} It matches the {format_bytes(match(account))} that were exported "
        f"and then freed, which some releases of {runtime} keep.",
        owner=make_attribution(view, largest.owner or largest.holder, frees, "free"),
        holds=FREED_EXPORT,
        remedies=tuple(remedies),
    )
