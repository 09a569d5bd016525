"""A job's state as Prometheus metrics. docs/always-on.md lists them, and their names stay."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from prometheus_client.core import GaugeMetricFamily

from gpuleak.diagnosis.model import (
    CLEAN,
    INCOMPLETE,
    LEAK,
    MISUSE,
    SEVERITY,
    UNDECIDED,
    DeviceReport,
    Diagnosis,
    Finding,
)
from gpuleak.diagnosis.stacks.spelling import place
from gpuleak.reports.status import Status, device_verdict, used_bytes
from gpuleak.system.units import escape_controls

MOST_DEVICES, MOST_FINDINGS = 64, 10
_LONGEST_LABEL = 120
_VERDICTS = (LEAK, MISUSE, UNDECIDED, INCOMPLETE, CLEAN)
_HELP = {
    "running": "1 while the job runs, and 0 once its trace is written.",
    "last_update_timestamp_seconds": "When these figures were recorded.",
    "verdict": "1 for the verdict on the job so far, and 0 for the others.",
    "simulated": "1 if a stand-in driver runs the job.",
    "gaps": "How many things are known not to have been seen.",
    "unseen_pools": "How many frameworks' pools gpuleak does not see inside.",
    "failed_allocations": "From how many stacks an allocation has run out of memory.",
    "reclaimed_bytes": "What gpuleak has given back in all.",
    "findings": "How many findings have this verdict, with those that have no series.",
    "devices": "How many devices the job uses, with those that have no series.",
    "device_verdict": "1 for the verdict on what grows on the device, and 0 for the others.",
    "device_used_bytes": "The device's memory in use, by all processes.",
    "device_capacity_bytes": "The device's memory in all.",
    "device_growth_bytes": "How far its memory has risen since start-up.",
    "device_growth_bytes_per_second": "The rate of all that still grows on it.",
    "device_until_full_seconds": "When it is full at that rate. Absent if nothing grows.",
    "finding_bytes": "The finding's memory.",
    "finding_references": "The finding's mappings, allocations or other references.",
    "finding_growth_bytes_per_second": "The finding's rate.",
    "finding_until_full_seconds": "When it alone fills a device. Absent if it does not.",
}

_Sample = tuple[str, Mapping[str, str], float | None]
"""A metric, its labels, and its value if that is known."""


class Start(NamedTuple):
    """All that is known of a job that has only just started."""

    unix_s: float
    is_simulated: bool


class Metrics:
    """A collector for prometheus-client. `run` tells this job's series from its neighbours'."""

    def __init__(self, run: str, status: Status | Start) -> None:
        self._run, self._status = run, status

    def collect(self) -> Iterator[GaugeMetricFamily]:
        families: dict[str, GaugeMetricFamily] = {}
        for name, labels, value in self._samples():
            if value is not None:
                family = families.setdefault(
                    name, GaugeMetricFamily(f"gpuleak_{name}", _HELP[name])
                )
                texts = {"run": self._run, **labels}
                safe = {key: escape_controls(text)[:_LONGEST_LABEL] for key, text in texts.items()}
                family.add_sample(family.name, safe, value)
        yield from families.values()

    def _samples(self) -> Iterator[_Sample]:
        status = self._status
        if isinstance(status, Start):
            yield from _state_samples(True, status.unix_s, INCOMPLETE, status.is_simulated)
        else:
            diagnosis = status.diagnosis
            yield from _state_samples(
                status.is_running, status.as_of_unix_s, diagnosis.verdict, diagnosis.simulated
            )
            yield "gaps", {}, status.gap_count
            yield from _job_samples(diagnosis)


def _state_samples(
    is_running: bool, as_of_unix_s: float, verdict: str, is_simulated: bool
) -> Iterator[_Sample]:
    yield "running", {}, is_running
    yield "simulated", {}, is_simulated
    yield "last_update_timestamp_seconds", {}, as_of_unix_s
    yield from _one_of("verdict", {}, verdict)


def _one_of(name: str, labels: Mapping[str, str], verdict: str) -> Iterator[_Sample]:
    return ((name, {**labels, "verdict": each}, each == verdict) for each in _VERDICTS)


def _job_samples(diagnosis: Diagnosis) -> Iterator[_Sample]:
    findings = sorted(diagnosis.findings, key=lambda each: SEVERITY.index(each.verdict))
    failures = [*diagnosis.failed_allocations, *(each.failed_allocation for each in findings)]
    yield "unseen_pools", {}, len(diagnosis.unseen_pools)
    yield "failed_allocations", {}, len({(e.process, e.stack) for e in failures if e})
    yield "reclaimed_bytes", {}, diagnosis.reclaimed_bytes
    for verdict in SEVERITY:
        yield "findings", {"verdict": verdict}, sum(each.verdict == verdict for each in findings)
    # A node that joined the job twice has its devices twice, and a series may be there only once.
    in_time = sorted(diagnosis.devices, key=lambda each: each.start_unix_s)
    devices = {(each.host, each.uuid): each for each in in_time}
    yield "devices", {}, len(devices)
    for device in sorted(devices.values(), key=_urgency)[:MOST_DEVICES]:
        yield from _device_samples(diagnosis, device)
    for finding in findings[:MOST_FINDINGS]:
        yield from _finding_samples(finding)


def _urgency(device: DeviceReport) -> tuple[float, int]:
    until_full_s = math.inf if device.seconds_until_full is None else device.seconds_until_full
    return until_full_s, -(device.growth.observed_bytes or 0)


def _device_samples(diagnosis: Diagnosis, device: DeviceReport) -> Iterator[_Sample]:
    labels = {"host": device.host, "device": device.uuid}
    yield from _one_of("device_verdict", labels, device_verdict(diagnosis, device))
    yield "device_used_bytes", labels, used_bytes(device)
    yield "device_capacity_bytes", labels, device.total_bytes
    yield "device_growth_bytes", labels, device.growth.observed_bytes
    yield "device_growth_bytes_per_second", labels, device.rate_bytes_per_s
    yield "device_until_full_seconds", labels, device.seconds_until_full


def _finding_samples(finding: Finding) -> Iterator[_Sample]:
    labels = {
        "id": finding.id,
        "verdict": finding.verdict,
        "kind": finding.kind,
        "memory": finding.memory,
        "library": finding.holder.library,
        "site": place(finding.holder.site),
    }
    yield "finding_bytes", labels, finding.size_bytes
    yield "finding_references", labels, finding.count
    yield "finding_growth_bytes_per_second", labels, finding.rate_bytes_per_s or 0
    yield "finding_until_full_seconds", labels, finding.seconds_until_full
