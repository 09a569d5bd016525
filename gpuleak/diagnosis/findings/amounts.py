"""How large a finding is, and how fast it grows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuleak.diagnosis.causes import Cause, JudgedCause
from gpuleak.diagnosis.findings.holders import Span
from gpuleak.diagnosis.findings.onset import leading
from gpuleak.diagnosis.growth.reconcile import DeviceAccount
from gpuleak.diagnosis.judge.late_rises import is_long_run
from gpuleak.diagnosis.model import BOUNDED, LEAK
from gpuleak.diagnosis.series import Figures
from gpuleak.trace.model import RECLAIMED_STATES, Holding


class Amounts(NamedTuple):
    """The figures that a finding states."""

    reference_count: int
    size_bytes: int
    peak_bytes: int
    nominal_bytes: int
    """What its references span, also where they take no memory."""
    bytes_per_s: float = 0


def measure(judged_causes: Sequence[JudgedCause], lead: JudgedCause, has_starved: bool) -> Amounts:
    """Adds up one cause's figures over its nodes.

    `lead` is the one with the worst verdict, and `has_starved` says that it made an allocation
    fail.
    """
    causes = [judged.cause for judged in judged_causes]
    count, peak_bytes = map(sum, zip(*map(_peak, judged_causes), strict=True))
    if lead.measure == "overhead":
        measured = sum(each.overhead_bytes for cause in causes for each in cause.holdings)
        return Amounts(count, measured, measured, measured)
    if lead.measure != "size":
        return Amounts(count, 0, 0, peak_bytes)
    size_bytes, is_growing = peak_bytes, lead.judgement.verdict != BOUNDED
    # A cache that evicts swings from round to round, and the top of a swing is not leaked.
    if lead.judgement.verdict == LEAK and not has_starved and all(map(_has_clear_end, causes)):
        spans = [span for cause in causes for span in cause.spans]
        count = sum(each.last_count for each in spans)
        size_bytes = sum(each.last_bytes for each in spans)
    elif is_growing and any(each.view.displacement.displaced_by(each.holdings) for each in causes):
        count, size_bytes = map(sum, zip(*map(_net_gain, causes), strict=True))
    rate = sum(_rate_of(cause.spans) for cause in causes) if is_growing else 0
    return Amounts(count, size_bytes, peak_bytes, size_bytes, rate)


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
        before = [level for level in holding.levels if level.moment <= cause.work_end]
        return bool(before) and before[-1].entered == holding.levels[-1].entered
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


def began_s(causes: Sequence[Cause]) -> float | None:
    """How far into a long run they began to grow."""
    onsets = [
        span.onset
        for cause in causes
        if is_long_run(cause.view)
        for span in cause.spans
        if span.onset
    ]
    return min((each.time_ns / 1e9 for each in leading(onsets)), default=None)


def per_iteration(cause: Cause) -> float:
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


def share_of_growth(
    judged_causes: Sequence[JudgedCause], accounts: Sequence[DeviceAccount]
) -> float | None:
    """The fraction of the devices' growth that one cause explains, where that applies."""
    observed = sum(account.observed_bytes for account in accounts)
    if judged_causes[0].cause.key.memory != "device" or observed <= 0:
        return None
    by_view = {judged.cause.view: [judged] for judged in judged_causes}
    explained = sum(account.growth_of(by_view.get(account.view, ())) for account in accounts)
    explained -= sum(account.displaced_by(by_view.get(account.view, ())) for account in accounts)
    # It can grow by more than the device, if something else shrank meanwhile.
    return round(min(explained / observed, 1), 4)


def rates_by_device(
    causes: Sequence[Cause], accounts: Sequence[DeviceAccount]
) -> list[tuple[DeviceAccount, float]]:
    """The bytes a second by which the causes grew on each device that they are on."""
    by_view = {cause.view: cause for cause in causes if cause.key.memory == "device"}
    return [
        (account, _rate_of(cause.spans_on(account.index)))
        for account in accounts
        if (cause := by_view.get(account.view))
        and any(each.device == account.index for each in cause.holdings)
    ]
