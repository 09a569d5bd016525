"""What `gpuleak watch` shows."""

from collections.abc import Iterator

from gpuleak.diagnosis.model import Diagnosis
from gpuleak.reports import wording
from gpuleak.reports.chart import draw_chart
from gpuleak.trace.model import UNFINISHED
from gpuleak.units import format_bytes, format_duration

_MOST_ROWS = 4


def dashboard_lines(
    diagnosis: Diagnosis, is_running: bool, width: int, ascii_only: bool
) -> Iterator[str]:
    if diagnosis.simulated:
        yield f"SIMULATED  {wording.SIMULATED}"
    yield f"{'Running' if is_running else 'Ended'}: {wording.run_summary(diagnosis)}"
    devices = sorted(diagnosis.devices, key=lambda each: -(each.growth.observed_bytes or 0))
    for device in devices[:_MOST_ROWS]:
        if device.timeline and device.total_bytes:
            used = " of ".join(
                map(format_bytes, (device.timeline[-1].used_bytes, device.total_bytes))
            )
            grown = format_bytes(device.growth.observed_bytes or 0)
            yield f"{device.host} {device.uuid[:12]}: {used} used, grown by {grown}"
    if devices:
        yield from draw_chart(devices[0], width, ascii_only)
    for finding in diagnosis.findings[:_MOST_ROWS]:
        yield f"{finding.verdict.upper()}  {wording.headline(finding)}"
        yield f"  {wording.holding(finding.holder)}"
    estimates = [
        e.seconds_until_full for e in diagnosis.findings if e.seconds_until_full is not None
    ]
    if estimates:
        yield f"GPU full in {format_duration(min(estimates))} at this rate"
    yield from (f"Not seen: {gap}" for gap in diagnosis.gaps[:_MOST_ROWS] if gap != UNFINISHED)
