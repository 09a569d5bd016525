"""How large a finding is, and how fast it grows."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gpuleak.diagnosis.causes import Cause, JudgedCause
from gpuleak.diagnosis.findings.holders import Span
from gpuleak.diagnosis.findings.inferred_steps import inferred_per_step
from gpuleak.diagnosis.findings.onset import Onset, leading
from gpuleak.diagnosis.growth.device_summary import DeviceSummary
from gpuleak.diagnosis.growth.reconcile import DeviceAccount
from gpuleak.diagnosis.judge.late_rises import is_long_run
from gpuleak.diagnosis.model import BOUNDED, LEAK
from gpuleak.diagnosis.reclaiming import kept_bytes
from gpuleak.diagnosis.series import Figures
from gpuleak.trace.model import RECLAIMED_STATES, Holding


class Amounts(NamedTuple):
    """The figures that a finding states."""

    reference_count: int
    size_bytes: int
    peak_bytes: int
    nominal_bytes: int
    """What its references span, also where they take no memory."""


class NodeAmounts(NamedTuple):
    """A cause's size on one node, in each way that the worst verdict may call for.

    The pairs are of a count and bytes.
    """

    peak: tuple[int, int]
    at_end: tuple[int, int]
    has_clear_end: bool
    net_gain: tuple[int, int]
    has_displaced: bool
    overhead_bytes: int
    explained_bytes: int
    """Its part of the devices' growth."""
    reclaimed_bytes: int
    kept_bytes: int


class NodeGrowth(NamedTuple):
    """How fast a cause grew on one node, in bytes."""

    bytes_per_s: float = 0
    by_device: Sequence[tuple[DeviceSummary, float]] = ()
    per_iteration: float = 0
    per_inferred_step: float = 0
    onsets: Sequence[Onset] = ()
    """Those of its holders, in a long run."""


def measure_node(judged: JudgedCause, accounts: Sequence[DeviceAccount]) -> NodeAmounts:
    cause, view, spans = judged.cause, judged.cause.view, judged.cause.spans
    return NodeAmounts(
        peak=_peak(judged),
        at_end=(sum(each.last_count for each in spans), sum(each.last_bytes for each in spans)),
        has_clear_end=_has_clear_end(cause),
        net_gain=_net_gain(cause) if view.trace.attached else (0, 0),
        has_displaced=bool(view.displacement.displaced_by(cause.holdings)),
        overhead_bytes=sum(each.overhead_bytes for each in cause.holdings),
        explained_bytes=sum(e.growth_of([judged]) - e.displaced_by([judged]) for e in accounts),
        reclaimed_bytes=sum(each.reclaimed_bytes for each in cause.holdings),
        kept_bytes=kept_bytes(cause),
    )


def measure_growth(
    judged: JudgedCause, devices: Sequence[tuple[DeviceAccount, DeviceSummary]]
) -> NodeGrowth:
    cause, view, spans = judged.cause, judged.cause.view, judged.cause.spans
    used = {each.device for each in cause.holdings if cause.key.memory == "device"}
    return NodeGrowth(
        bytes_per_s=_rate_of(spans),
        by_device=[
            (device, _rate_of(cause.spans_on(account.index)))
            for account, device in devices
            if account.index in used
        ],
        per_iteration=_per_iteration(cause),
        per_inferred_step=0 if view.mark or judged.judgement.is_peak else inferred_per_step(cause),
        onsets=[each.onset for each in spans if each.onset] if is_long_run(view) else (),
    )


def add_up(nodes: Sequence[NodeAmounts], measure: str, verdict: str, has_starved: bool) -> Amounts:
    """Adds up one cause's figures over its nodes.

    `verdict` is the worst of theirs, and `has_starved` says that it made an allocation fail.
    """
    count, peak_bytes = _sum_of(each.peak for each in nodes)
    if measure == "overhead":
        measured = sum(each.overhead_bytes for each in nodes)
        return Amounts(count, measured, measured, measured)
    if measure != "size":
        return Amounts(count, 0, 0, peak_bytes)
    size_bytes = peak_bytes
    # A cache that evicts swings from round to round, and the top of a swing is not leaked.
    if verdict == LEAK and not has_starved and all(each.has_clear_end for each in nodes):
        count, size_bytes = _sum_of(each.at_end for each in nodes)
    elif verdict != BOUNDED and any(each.has_displaced for each in nodes):
        count, size_bytes = _sum_of(each.net_gain for each in nodes)
    return Amounts(count, size_bytes, peak_bytes, size_bytes)


def _sum_of(pairs: Iterable[tuple[int, int]]) -> tuple[int, int]:
    counts, sizes = zip(*pairs, strict=True)
    return sum(counts), sum(sizes)


def _peak(judged: JudgedCause) -> tuple[int, int]:
    """The highest count and bytes during the work.

    A thinned timeline may miss the very peak, which each holding remembers for itself.
    """
    cause, series = judged.cause, judged.cause.series
    if judged.moment is not None:
        return int(series.counts[judged.moment]), int(series.size_bytes[judged.moment])
    if cause.view.selection.start:
        return max(_gain_in_window(cause, series.counts), 1), _gain_in_window(
            cause, series.high_bytes
        )
    in_work = [each for each in cause.holdings if _is_all_work(cause, each)]
    counts, sizes = (each[: cause.work_end + 1] for each in (series.counts, series.high_bytes))
    return (
        max(int(counts.max()), 1, *(each.peak_count for each in in_work)),
        max([int(sizes.max()), *(each.peak_bytes for each in in_work)]),
    )


def _net_gain(cause: Cause) -> tuple[int, int]:
    """The count and bytes gained by its last arrival, less the older references it replaced."""
    series = cause.view.displacement.net_series(cause.holdings)
    last = series.last_arrival(cause.work_end)
    start = min(cause.view.moment_at(cause.view.from_ns), last)
    counts, sizes = series.counts[start : last + 1], series.size_bytes[start : last + 1]
    return int(counts[-1] - counts.min()), int(sizes[-1] - sizes.min())


def _is_all_work(cause: Cause, holding: Holding) -> bool:
    """Whether all of a holding's references came during the work, and none in shutdown."""
    view = cause.view
    if view.selection.end or view.node.processes[holding.holder.process].shutdown_ns is not None:
        last = next((e for e in reversed(holding.levels) if e.moment <= cause.work_end), None)
        return last is not None and last.entered == holding.levels[-1].entered
    return holding.state not in ("stranded", "orphaned", "closed", *RECLAIMED_STATES)


def _gain_in_window(cause: Cause, figures: Figures) -> int:
    start = cause.view.moment_at(cause.view.from_ns)
    return int(figures[start : max(cause.work_end, start) + 1].max() - figures[start])


def _has_clear_end(cause: Cause) -> bool:
    """Whether its holders worked at one time, and MPI shows when that ended.

    Without MPI, the last releases cannot be told from the work.
    """
    view = cause.view
    starts_ns = [view.node.processes[each].work_start_ns for each in cause.by_holder]
    if None in starts_ns or view.selection.start:
        return False
    return max(each or 0 for each in starts_ns) <= min(map(view.work_end_ns, cause.by_holder))


def _rate_of(spans: Sequence[Span]) -> float:
    """The bytes a second by which some holders grew.

    Only holders that worked at one time add up, and not those that follow each other.
    """
    leaders = leading([each.onset for each in spans if each.onset])
    is_clear = any(each.is_clear for each in leaders)
    rates = [
        each.onset.bytes_per_s * (each.onset.is_clear or (is_clear and each.onset in leaders))
        if each.onset
        else each.bytes_per_s
        for each in spans
    ]
    if len(spans) == 1:
        return rates[0]
    firsts, ends = np.array([each.first for each in spans]), np.array([e.work_end for e in spans])
    together = ((firsts <= at) & (at <= ends) for at in set(firsts.tolist()))
    return max((float(np.dot(rates, each)) for each in together), default=0)


def _per_iteration(cause: Cause) -> float:
    """The bytes gained in each iteration, or 0 without marks.

    It is measured at the marks themselves, where no iteration's buffers are in flight.
    """
    counts = cause.view.iterations
    if not cause.view.mark or not (spans := cause.spans):
        return 0
    first, last = min(each.first for each in spans), max(each.last for each in spans)
    if counts[last] - counts[first] < 2:
        return 0
    first, last = (
        int(counts.searchsorted(counts[at] + step)) for at, step in ((first, 1), (last, 0))
    )
    sizes = cause.series.size_bytes
    return int(sizes[last] - sizes[first]) / max(int(counts[last] - counts[first]), 1)
