"""What `gpuleak watch` shows."""

from collections.abc import Iterator

from gpuleak.diagnosis.model import Diagnosis
from gpuleak.reports.chart import draw_chart
from gpuleak.reports.presentation import present
from gpuleak.system.units import format_bytes
from gpuleak.trace.model import UNFINISHED

_MOST_ROWS = 4


def dashboard_lines(
    diagnosis: Diagnosis, is_running: bool, width: int, ascii_only: bool
) -> Iterator[str]:
    shown = present(diagnosis)
    headline = shown.headline
    if shown.simulated:
        yield f"SIMULATED  {shown.simulated}"
    yield f"{'Running' if is_running else 'Ended'}: {shown.run}"
    yield from (f"When: {text}" for label, text in shown.notes if label == "When")
    yield f"{headline.tag}  {headline.text}"
    yield from (f"{'':{len(headline.tag)}}  {each}" for each in headline.additions)
    yield from (f"  Failed: {each.text}" for each in shown.failures[:_MOST_ROWS])
    if shown.until_full:
        yield f"  GPU full {shown.until_full}"
    for finding in shown.findings[:_MOST_ROWS]:
        if finding.id == headline.finding_id:
            yield from (f"  {label}: {text}" for label, text in finding.facts)
        else:
            yield f"{finding.number}. {finding.tag}  {finding.brief}"
    if len(shown.findings) > _MOST_ROWS:
        yield f"... and {len(shown.findings) - _MOST_ROWS:,} more; `gpuleak report` shows them."
    if shown.stranded:
        yield f"Bounded: {shown.stranded}"
    yield ""
    devices = [each.report for each in shown.devices]
    for device in devices[:_MOST_ROWS]:
        if device.timeline and device.total_bytes:
            used = " of ".join(
                map(format_bytes, (device.timeline[-1].used_bytes, device.total_bytes))
            )
            grown = format_bytes(device.growth.observed_bytes or 0)
            yield f"{device.host} {device.uuid[:12]}: {used} used, grown by {grown}"
    if devices:
        yield from draw_chart(devices[0], width, ascii_only)
    yield from (f"Not seen: {gap}" for gap in shown.gaps[:_MOST_ROWS] if gap != UNFINISHED)
    yield from (f"Note: {each}" for each in diagnosis.caveats)
