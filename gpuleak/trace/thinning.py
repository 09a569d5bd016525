"""Shortens a node's timeline, so that a trace of many nodes stays small."""

import bisect
import itertools
from collections.abc import Iterator

from msgspec.structs import replace

from gpuleak.system.spreading import PROCESS_SLICES, of_brief_processes, spread
from gpuleak.trace.model import Device, Holding, Node, Peak, Process
from gpuleak.trace.work import work_gains, work_totals

_SLICES_IN_ALL = 12288
_FEWEST_SLICES = 24
_FEWEST_BRIEF_PROCESSES = 16
"""There is room for as many as the ledger keeps moments for, however many nodes there are."""


def thinned(node: Node, node_count: int) -> Node:
    """The node with fewer moments, the fewer the more nodes there are.

    Keeps every count, every peak and trough, and the samples around start-up and shutdown.
    """
    slices = max(_SLICES_IN_ALL // max(node_count, 1), _FEWEST_SLICES)
    if len(node.moments_ns) <= 4 * slices:
        return node
    marked = sorted(set(_milestones(node)))
    kept_samples = [_samples_to_keep(device, marked, slices) for device in node.devices]
    chosen = {
        *marked,
        *spread(range(len(node.moments_ns)), slices),
        *_spread_over_work(node, slices // 2),
        *(moment for each in kept_samples for moment in each),
    }
    working = ([at for at, gain in enumerate(e.work, e.first_work) if gain] for e in node.processes)
    fewest = min(PROCESS_SLICES, slices // 2)
    most = max(2 * slices, _FEWEST_BRIEF_PROCESSES * fewest)
    kept = sorted(chosen | of_brief_processes(working, chosen, most, fewest))
    # What happened at a dropped moment shows at the next one that is kept.
    position = [bisect.bisect_left(kept, moment) for moment in range(len(node.moments_ns))]
    return replace(
        node,
        moments_ns=[node.moments_ns[moment] for moment in kept],
        processes=[_with_less_work(each, position) for each in node.processes],
        holdings=[_with_fewer_levels(each, position) for each in node.holdings],
        devices=[
            replace(
                device,
                samples=[
                    replace(each, moment=position[each.moment])
                    for each in device.samples
                    if each.moment in wanted
                ],
            )
            for device, wanted in zip(node.devices, kept_samples, strict=True)
        ],
    )


def _milestones(node: Node) -> Iterator[int]:
    """The moments that a diagnosis depends on, which must be kept."""
    times_ns = [call.time_ns for failure in node.failures for call in failure.examples]
    for each in node.processes:
        ends = (each.shutdown_ns, each.exit_ns, each.end_ns, each.stopped_recording_ns)
        starts = (*each.first_context_ns.values(), each.work_start_ns, each.attached_ns)
        times_ns += (max(filter(None, starts), default=0), *(end - 1 for end in ends if end))
    yield from (max(bisect.bisect(node.moments_ns, time_ns) - 1, 0) for time_ns in times_ns)
    # How long a dead owner's memory was kept decides its verdict.
    orphans = (each for each in node.holdings if each.state == "orphaned")
    yield from (level.moment for each in orphans for level in each.levels[:1] + each.levels[-1:])
    marks = (each for each in node.holdings if each.kind == "mark")
    yield from (level.moment for each in marks for level in each.levels[:2])


def _samples_to_keep(device: Device, marked: list[int], slices: int) -> set[int]:
    samples = [each for each in device.samples if each.is_settled] or device.samples
    moments = [each.moment for each in samples]
    wanted = set(spread(moments, slices))
    for moment in marked:
        after = bisect.bisect(moments, moment)
        wanted.update(moments[max(after - 1, 0) : after + 1])
    if samples:
        wanted.add(max(samples, key=lambda each: each.used_bytes).moment)
    return wanted


def _spread_over_work(node: Node, count: int) -> list[int]:
    """Moments at even steps of work.

    Most moments may belong to a start-up, and a verdict goes by the work after it.
    """
    gains = [0] * len(node.moments_ns)
    for process in node.processes:
        for moment, gain in enumerate(process.work, process.first_work):
            gains[moment] += gain
    totals = list(itertools.accumulate(gains))
    return [bisect.bisect_left(totals, totals[-1] * step // count) for step in range(count + 1)]


def _with_less_work(process: Process, position: list[int]) -> Process:
    totals = {position[moment]: total for moment, total in work_totals(process).items()}
    return replace(process, first_work=min(totals, default=0), work=work_gains(totals))


def _with_fewer_levels(holding: Holding, position: list[int]) -> Holding:
    levels, peaks, most_bytes = [], [], 0
    between = {position[each.moment]: each.size_bytes for each in holding.peaks}
    for moment, group in itertools.groupby(holding.levels, lambda each: position[each.moment]):
        *_, last = merged = list(group)
        low_count, low_bytes = min(e.low_count for e in merged), min(e.low_bytes for e in merged)
        levels.append(replace(last, moment=moment, low_count=low_count, low_bytes=low_bytes))
        high_bytes = max(between.get(moment, 0), *(each.size_bytes for each in merged))
        if high_bytes > max(most_bytes, last.size_bytes):
            peaks.append(Peak(moment, high_bytes))
        most_bytes = max(most_bytes, high_bytes)
    return replace(holding, levels=levels, peaks=peaks)
