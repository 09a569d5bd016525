"""A chart in characters: a device's growth as dots over bars of what is held open."""

import bisect

from gpuleak.diagnosis.model import ChartPoint, DeviceReport
from gpuleak.system.units import format_bytes
from gpuleak.system.vendors import vendor_named

_LABEL_WIDTH = 9
_HEIGHT = 5


def draw_chart(device: DeviceReport, width: int, ascii_only: bool) -> list[str]:
    """The lines of a device's chart, or none if nothing grew."""
    points = device.timeline
    if len(points) < 2:
        return []
    used_from, held_from = points[0].used_bytes, points[0].held_bytes
    top = max(max(each.used_bytes - used_from, each.held_bytes - held_from) for each in points)
    if top <= 0:
        return []
    dot, bar, axis, corner, rule = "*#|+-" if ascii_only else "•░│└─"
    columns = _resample(points, max(min(width, 100) - _LABEL_WIDTH - 2, 24))
    lines = []
    for row in range(_HEIGHT, 0, -1):
        cells = ""
        for point in columns:
            used = round((point.used_bytes - used_from) / top * _HEIGHT)
            held = round((point.held_bytes - held_from) / top * _HEIGHT)
            cells += dot if used == row else bar if held >= row else " "
        label = f"+{format_bytes(top)}" if row == _HEIGHT else ""
        lines.append(f"{label:>{_LABEL_WIDTH}} {axis}{cells}".rstrip())
    start, end = f" {points[0].time_s:.1f} s ", f" {points[-1].time_s:.1f} s"
    lines.append(
        f"{'0':>{_LABEL_WIDTH}} {corner}{start}{end.rjust(len(columns) - len(start), rule)}"
    )
    legend = f"{dot} {vendor_named(device.vendor).source}   {bar} held open"
    if device.correlation is not None:
        legend += f"   correlation {device.correlation:.2f}"
    return [*lines, f"{'':{_LABEL_WIDTH + 2}}{legend}"]


def _resample(points: tuple[ChartPoint, ...], count: int) -> list[ChartPoint]:
    """The highest point in each column, or else the last before it."""
    times = [point.time_s for point in points]
    columns, first = [], 0
    for column in range(1, count + 1):
        end = bisect.bisect(times, times[0] + (times[-1] - times[0]) * column / count + 1e-9)
        columns.append(max(points[first:end] or [points[first - 1]], key=lambda e: e.used_bytes))
        first = end
    return columns
