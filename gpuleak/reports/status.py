"""A job's present state, for programs that follow it: metrics, and `watch --format json`."""

import json

from gpuleak.diagnosis.model import (
    BOUNDED,
    CLEAN,
    INCOMPLETE,
    SEVERITY,
    DeviceReport,
    Diagnosis,
    Finding,
    Record,
)
from gpuleak.reports.json import as_plain_data

_HISTORIES = ("timeline", "bytes_by_finding", "overhead_bytes", "others_bytes", "pools")


class Status(Record, frozen=True):
    """A diagnosis of a job that may still run."""

    diagnosis: Diagnosis
    is_running: bool
    as_of_unix_s: float
    """When its figures were recorded. Of several running nodes, the one that is furthest behind."""
    gap_count: int
    """The things that were not seen, apart from what has yet to happen."""


def used_bytes(device: DeviceReport) -> int | None:
    """A device's memory at its last reading during the work."""
    return device.timeline[-1].used_bytes if device.timeline else None


def device_verdict(diagnosis: Diagnosis, device: DeviceReport) -> str:
    """The worst verdict of what grows on one device.

    It is not clean while there is a finding that cannot be told to lie elsewhere.
    """
    serious = [each for each in diagnosis.findings if each.verdict != BOUNDED]
    placed = {name for each in diagnosis.devices for name in each.bytes_by_finding}
    verdicts = [each.verdict for each in serious if _grows_on(device, each, each.id in placed)]
    if verdicts:
        return min(verdicts, key=SEVERITY.index)
    is_unsure = diagnosis.verdict == INCOMPLETE or diagnosis.gaps or diagnosis.exit_status
    return INCOMPLETE if is_unsure or any(e.id not in placed for e in serious) else CLEAN


def _grows_on(device: DeviceReport, finding: Finding, is_placed: bool) -> bool:
    # A line that leaks on one device may fill a cache on another.
    if is_placed:
        is_level_here = finding.seconds_until_full is not None and not device.rate_bytes_per_s
        return finding.id in device.bytes_by_finding and not is_level_here
    is_on_node = any(each.host == device.host for each in finding.holder.processes)
    return finding.memory == "device" and is_on_node and bool(device.rate_bytes_per_s)


def status_line(status: Status) -> str:
    """The JSON report on one line, with each device's present state in place of its history."""
    diagnosis = status.diagnosis
    report = as_plain_data(diagnosis)
    report["devices"] = [
        {name: value for name, value in fields.items() if name not in _HISTORIES}
        | {"used_bytes": used_bytes(device), "verdict": device_verdict(diagnosis, device)}
        for fields, device in zip(report["devices"], diagnosis.devices, strict=True)
    ]
    state = {"running": status.is_running, "as_of_unix_s": status.as_of_unix_s}
    # Neither a terminal nor a CI runner finds anything to obey in it.
    return json.dumps(state | report).replace("\x7f", "\\u007f").replace("##[", "##\\u005b")
