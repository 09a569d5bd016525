"""One device's timeline as the page draws it: its growth over a stack of its causes."""

from collections.abc import Sequence

from gpuleak.diagnosis.model import PoolTimeline, Record
from gpuleak.reports.model import Presentation, ShownDevice
from gpuleak.system.units import format_bytes

_MOST_AREAS = 10
_MOST_MARKS = 8


class Area(Record, frozen=True):
    """One layer of the stack: some findings, or another term of the growth line."""

    label: str
    finding_numbers: tuple[int, ...]
    growth_bytes: tuple[int, ...]
    """Its growth since the first point. Negative where memory from before then was released."""
    height_bytes: tuple[int, ...]
    """Its height above its own lowest point."""


class Plot(Record, frozen=True):
    """What the page's script needs to draw one device."""

    name: str
    growth: str
    correlation: float | None
    times_s: tuple[float, ...]
    nvml_bytes: tuple[int, ...]
    floor_bytes: int
    """Where the stack starts. An area cannot have a negative height, so what will be released
    lies below zero, and the top of the stack is the growth that is explained."""
    areas: tuple[Area, ...]
    """The layers, from the bottom up."""
    failures_s: tuple[float, ...]
    full_at_bytes: int | None
    """The growth that fills the device. Only where memory ran out: it would flatten the rest."""
    capacity: str
    pools: tuple[PoolTimeline, ...] = ()


def _since_start(sizes: Sequence[int]) -> tuple[int, ...]:
    return tuple(size - sizes[0] for size in sizes)


def _area(label: str, numbers: Sequence[int], sizes: Sequence[int]) -> Area:
    lowest = min(sizes)
    return Area(label, tuple(numbers), _since_start(sizes), tuple(e - lowest for e in sizes))


def _areas(shown: Presentation, device: ShownDevice) -> list[Area]:
    sizes = device.report.bytes_by_finding
    serious, bounded = (
        [each for each in findings if len(set(sizes.get(each.id, ()))) > 1]
        for findings in (shown.findings, shown.bounded)
    )
    groups = [([each], "") for each in serious[:_MOST_AREAS]]
    groups += [(serious[_MOST_AREAS:], "other findings"), (bounded, "bounded findings")]
    areas = []
    for group, name in (each for each in groups if each[0]):
        first = group[0]
        label = name if group[1:] else f"{first.number}. {first.tag.lower()}, {first.brief}"
        together = [sum(point) for point in zip(*(sizes[e.id] for e in group), strict=True)]
        areas.append(_area(label, [each.number for each in group], together))
    rest = [
        point.held_bytes - sum(area.growth_bytes[at] for area in areas)
        for at, point in enumerate(device.report.timeline)
    ]
    terms = {
        "other allocations": rest,
        "driver overhead": device.report.overhead_bytes,
        "other processes": device.report.others_bytes,
    }
    areas += (_area(name, (), term) for name, term in terms.items() if len(set(term)) > 1)
    # What starts below zero goes underneath, so that what only grows starts at zero.
    return sorted(areas, key=lambda area: not area.height_bytes[0])


def make_plot(shown: Presentation, device: ShownDevice) -> Plot:
    """The plot of a device, which must have a timeline."""
    report, areas = device.report, _areas(shown, device)
    times_s = (each.first_times_s.get(f"{report.host} {report.uuid}") for each in shown.failures)
    failures_s = tuple(each for each in times_s if each is not None)[:_MOST_MARKS]
    capacity = report.total_bytes if failures_s else None
    return Plot(
        name=f"{report.host} {report.name} {report.uuid[:12]}",
        growth=device.growth,
        correlation=report.correlation,
        times_s=tuple(each.time_s for each in report.timeline),
        nvml_bytes=_since_start([each.used_bytes for each in report.timeline]),
        floor_bytes=-sum(area.height_bytes[0] for area in areas),
        areas=tuple(areas),
        failures_s=failures_s,
        full_at_bytes=capacity - report.timeline[0].used_bytes if capacity else None,
        capacity=format_bytes(capacity) if capacity else "",
        pools=report.pools,
    )
