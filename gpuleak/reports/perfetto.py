"""Counter tracks and findings in the JSON trace-event format, which Perfetto opens."""

import json
import re
from collections.abc import Iterator
from typing import TextIO

from gpuleak.diagnosis.model import DeviceReport, Diagnosis
from gpuleak.reports import wording
from gpuleak.reports.headline import run_headline
from gpuleak.reports.presentation import failures_of
from gpuleak.system.vendors import vendor_named

Event = dict[str, object]
_FINDINGS_PID = 1


def _named(pid: int, name: str, diagnosis: Diagnosis) -> Event:
    label = f"{name} (simulated)" if diagnosis.simulated else name
    return {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": label}}


def _counters(pid: int, device: DeviceReport, names: dict[str, str]) -> Iterator[Event]:
    tracks = {
        f"{vendor_named(device.vendor).source} used": [
            point.used_bytes for point in device.timeline
        ],
        "Held open": [point.held_bytes for point in device.timeline],
        **{
            names[key]: list(sizes)
            for key, sizes in device.bytes_by_finding.items()
            if key in names
        },
    }
    for name, sizes in tracks.items():
        for point, size in zip(device.timeline, sizes, strict=True):
            yield {
                "ph": "C",
                "name": name,
                "pid": pid,
                "ts": round(point.time_s * 1e6),
                "args": {"bytes": size},
            }


def _instants(diagnosis: Diagnosis) -> Iterator[Event]:
    headline = run_headline(diagnosis)
    moments = [(0.0, f"{headline.tag}: {headline.in_one_line}")]
    moments += ((e.time_s, f"out of memory: {e.text}") for e in failures_of(diagnosis))
    moments += ((0.0, each) for each in diagnosis.caveats)
    for time_s, name in moments:
        when = {"ts": round(time_s * 1e6)}
        yield {"ph": "i", "s": "p", "name": name, "pid": _FINDINGS_PID, **when, "args": {}}


def _events(diagnosis: Diagnosis) -> Iterator[Event]:
    yield _named(_FINDINGS_PID, "Findings", diagnosis)
    yield from _instants(diagnosis)
    slices = [
        (f"{e.verdict}: {e.summary}", {"id": e.id, **dict(wording.facts(e))})
        for e in diagnosis.findings
    ]
    slices += [(f"not seen: {gap}", {}) for gap in diagnosis.gaps]
    for row, (name, details) in enumerate(slices, 1):
        span = {"ts": 0, "dur": round(diagnosis.duration_s * 1e6)}
        yield {"ph": "X", "name": name, "pid": _FINDINGS_PID, "tid": row, **span, "args": details}
    names = {each.id: f"{each.kind} {each.id}" for each in diagnosis.findings}
    # Past the rows, whose thread ids Perfetto would otherwise take for these processes' own.
    for pid, device in enumerate(diagnosis.devices, len(slices) + 2):
        yield _named(pid, f"{device.host} {device.uuid}", diagnosis)
        yield from _counters(pid, device, names)


def write_perfetto(diagnosis: Diagnosis, file: TextIO) -> None:
    # Perfetto shows a name's JSON escapes as they stand, so only what is unprintable gets one.
    text = re.sub(
        r"[^ -~]",
        lambda match: match[0] if match[0].isprintable() else json.dumps(match[0])[1:-1],
        json.dumps({"traceEvents": list(_events(diagnosis))}, ensure_ascii=False),
    )
    file.write(text + "\n")
