"""What a diagnosis keeps of a device's account, once it has done with the node."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import astuple, replace

from gpuleak.diagnosis.causes import CauseKey
from gpuleak.diagnosis.growth.reconcile import DeviceAccount
from gpuleak.diagnosis.model import DeviceReport, Growth


class Sampling(NamedTuple):
    """The limits of a device's figures."""

    is_brief: bool
    lacks_our_pids: bool
    is_unified: bool
    is_unsettled: bool


class DeviceSummary:
    """A device's report, but for what only the whole run's findings can tell."""

    def __init__(self, account: DeviceAccount) -> None:
        self.report = account.report()
        self.is_hidden = account.is_hidden
        self.sampling = _sampling_of(account)
        self._bytes_by_cause = dict(account.bytes_by_cause())
        self._bytes_per_s = 0.0

    def add_rate(self, bytes_per_s: float) -> None:
        """Counts one more thing that is still growing here towards the time until it is full."""
        self._bytes_per_s += bytes_per_s

    def seconds_until_full(self, bytes_per_s: float) -> float | None:
        total_bytes, used_bytes = self.report.total_bytes, self.report.peak_used_bytes
        if not (bytes_per_s and total_bytes) or used_bytes is None:
            return None
        return max(total_bytes - used_bytes, 0) / bytes_per_s

    def final_report(self, ids: Mapping[CauseKey, str]) -> DeviceReport:
        """`ids` has each cause's finding id."""
        return replace(
            self.report,
            seconds_until_full=self.seconds_until_full(self._bytes_per_s),
            rate_bytes_per_s=self._bytes_per_s,
            bytes_by_finding={ids[key]: sizes for key, sizes in self._bytes_by_cause.items()},
        )


def _sampling_of(account: DeviceAccount) -> Sampling | None:
    """None if the job's use of the device was not sampled."""
    if account.is_hidden or not (account.device.samples and account.users):
        return None
    return Sampling(
        is_brief=len(account.samples) < 2,
        lacks_our_pids=bool(account.samples) and not account.knows_our_pids,
        is_unified=account.device.is_unified,
        is_unsettled=not all(each.is_settled for each in account.samples),
    )


def total_growth(devices: Sequence[DeviceSummary]) -> Growth:
    growths = (each.report.growth for each in devices)
    known = [astuple(each) for each in growths if each.observed_bytes is not None]
    return Growth(*(sum(term) for term in zip(*known, strict=True)))


def share_of(growth: Growth, size_bytes: int) -> float | None:
    """The fraction of the observed growth that so many bytes explain, if there was any."""
    observed_bytes = growth.observed_bytes or 0
    # They can be more than that, if something else shrank meanwhile.
    return round(min(size_bytes / observed_bytes, 1), 4) if observed_bytes > 0 else None
