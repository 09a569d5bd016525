"""How large a finding is, and how fast it grows."""

from collections.abc import Sequence
from typing import NamedTuple

from gpuleak.diagnosis.causes import Case, Cause
from gpuleak.diagnosis.model import BOUNDED, LEAK
from gpuleak.diagnosis.reconcile import DeviceAccount
from gpuleak.diagnosis.series import Figures, largest_rise
from gpuleak.trace.model import Holding


class Amounts(NamedTuple):
    reference_count: int
    size_bytes: int
    peak_bytes: int
    nominal_bytes: int
    """What its references span, also where they take no memory."""
    bytes_per_s: float = 0


def measure(cases: Sequence[Case], lead: Case, has_starved: bool) -> Amounts:
    """`lead` is the case with the worst verdict."""
    causes = [case.cause for case in cases]
    count, peak_bytes = map(sum, zip(*map(_peak, cases), strict=True))
    if lead.measure == "overhead":
        measured = sum(each.overhead_bytes for cause in causes for each in cause.holdings)
        return Amounts(count, measured, measured, measured)
    if lead.measure != "size":
        return Amounts(count, 0, 0, peak_bytes)
    size_bytes, is_growing = peak_bytes, lead.judgement.verdict != BOUNDED
    # A cache that evicts swings from round to round, and the top of a swing is not leaked.
    if lead.judgement.verdict == LEAK and not has_starved and all(map(_has_clear_end, causes)):
        count, size_bytes = map(sum, zip(*map(_final_level, causes), strict=True))
    elif is_growing and any(each.view.displaced_by(each.holdings) for each in causes):
        count, size_bytes = map(sum, zip(*map(_net_gain, causes), strict=True))
    rate = sum(_rate(cause, cause.holdings) for cause in causes) if is_growing else 0
    return Amounts(count, size_bytes, peak_bytes, size_bytes, rate)


def _peak(case: Case) -> tuple[int, int]:
    if case.moment is None:
        return _peak_count(case.cause), _peak_bytes(case.cause)
    series = case.cause.series
    return int(series.counts[case.moment]), int(series.size_bytes[case.moment])


def _net_gain(cause: Cause) -> tuple[int, int]:
    series, end = cause.view.net_series(cause.holdings), cause.work_end + 1
    return largest_rise(series.counts[:end]), largest_rise(series.size_bytes[:end])


def _peak_bytes(cause: Cause) -> int:
    """A thinned timeline may miss the very peak, which each holding remembers for itself."""
    if cause.view.selection.start:
        return _gain_in_window(cause, cause.series.size_bytes)
    at_moments = int(cause.series.size_bytes[: cause.work_end + 1].max())
    in_work = (each for each in cause.holdings if _is_all_work(cause, each))
    return max(at_moments, max((each.peak_bytes for each in in_work), default=0))


def _is_all_work(cause: Cause, holding: Holding) -> bool:
    before = [level for level in holding.levels if level.moment <= cause.work_end]
    return bool(before) and before[-1].entered == holding.levels[-1].entered


def _peak_count(cause: Cause) -> int:
    if cause.view.selection.start:
        return max(_gain_in_window(cause, cause.series.counts), 1)
    return max(int(cause.series.counts[: cause.work_end + 1].max()), 1)


def _gain_in_window(cause: Cause, figures: Figures) -> int:
    start = cause.view.moment_at(cause.view.from_ns)
    return int(figures[start : max(cause.work_end, start) + 1].max() - figures[start])


def _has_clear_end(cause: Cause) -> bool:
    """Without MPI, the last releases cannot be told from the work."""
    view = cause.view
    is_mpi = all(view.node.processes[each].work_start_ns is not None for each in cause.by_holder)
    return is_mpi and len(cause.histories) == 1 and not view.selection.start


def _final_level(cause: Cause) -> tuple[int, int]:
    """The count and the bytes, with each holder's as of its last arrival."""
    (history,) = cause.histories
    return int(history.series.counts[history.last]), int(history.series.size_bytes[history.last])


def _rate(cause: Cause, holdings: Sequence[Holding]) -> float:
    if not cause.histories:
        return 0
    history = max(cause.histories, key=lambda each: each.last - each.first)
    size_bytes = cause.view.net_series(holdings).size_bytes[history.first : history.last + 1]
    seconds = int(history.times_ns[history.last] - history.times_ns[history.first]) / 1e9
    return int(size_bytes.max() - size_bytes[0]) / seconds if seconds else 0


def per_iteration(cause: Cause) -> float:
    """Between the marks themselves, where no iteration's buffers are in flight."""
    history = max(cause.histories, key=lambda each: each.iterations_during, default=None)
    if history is None or history.iterations_during < 2:
        return 0
    counts = history.iterations
    first, last = (
        int(counts.searchsorted(counts[at] + step))
        for at, step in ((history.first, 1), (history.last, 0))
    )
    sizes = cause.series.size_bytes
    return int(sizes[last] - sizes[first]) / max(int(counts[last] - counts[first]), 1)


def share_of_growth(cases: Sequence[Case], accounts: Sequence[DeviceAccount]) -> float | None:
    observed = sum(account.observed_bytes for account in accounts)
    if cases[0].cause.key.memory != "device" or observed <= 0:
        return None
    by_view = {case.cause.view: [case] for case in cases}
    explained = sum(account.growth_of(by_view.get(account.view, ())) for account in accounts)
    explained -= sum(account.displaced_by(by_view.get(account.view, ())) for account in accounts)
    return round(explained / observed, 4)


def seconds_until_full(causes: Sequence[Cause], accounts: Sequence[DeviceAccount]) -> float | None:
    """From the peak, on the device that would fill first."""
    by_view = {cause.view: cause for cause in causes if cause.key.memory == "device"}
    estimates = []
    for account in accounts:
        cause, total_bytes = by_view.get(account.view), account.device.total_bytes
        here = [each for each in cause.holdings if each.device == account.index] if cause else []
        if cause and here and total_bytes and account.peak and (rate := _rate(cause, here)):
            estimates.append(max(total_bytes - account.peak.used_bytes, 0) / rate)
    return min(estimates, default=None)
