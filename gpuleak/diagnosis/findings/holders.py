"""The figures of one process's part in a cause."""

from collections.abc import Sequence
from typing import NamedTuple

from gpuleak.diagnosis.findings.onset import Onset, find_onset
from gpuleak.diagnosis.judge.constants import LONG_RUN_NS
from gpuleak.diagnosis.node_view import NodeView
from gpuleak.diagnosis.series import Series, gains_of, largest_rise
from gpuleak.trace.model import Holding


class Span(NamedTuple):
    """How references rose, from their first arrival in the work to their last.

    The first three are moments.
    """

    first: int
    last: int
    work_end: int
    last_count: int
    last_bytes: int
    bytes_per_s: float
    onset: Onset | None
    """Where the rise began, in a long run."""


class HolderFigures(NamedTuple):
    peak_count: int
    peak_bytes: int
    gained_bytes: int
    """Its largest rise in the selected window, less the older references that it replaced."""
    span: Span | None
    """None if nothing arrived before its work ended."""


def measure_holder(view: NodeView, holdings: Sequence[Holding], until: int) -> HolderFigures:
    """For holdings of one process. Gains count up to the moment `until`."""
    whole, net = view.series(holdings), view.displacement.net_series(holdings)
    start = view.moment_at(view.from_ns)
    sizes = net.size_bytes[start : max(until, start) + 1]
    return HolderFigures(
        int(whole.counts.max()),
        int(whole.size_bytes.max()),
        largest_rise(sizes) if start else int(sizes.max()),
        _span_of(view, holdings[0].holder.process, net),
    )


def _span_of(view: NodeView, process: int, series: Series) -> Span | None:
    end, times_ns = view.work_end(process), view.node.moments_ns
    if not len(arrivals := gains_of(series.entered[: end + 1]).nonzero()[0]):
        return None
    in_work = int(arrivals.searchsorted(view.moment_at(view.work_start_ns(process))))
    first, last = int(arrivals[min(in_work, len(arrivals) - 1)]), int(arrivals[-1])
    sizes, seconds = series.size_bytes, (times_ns[last] - times_ns[first]) / 1e9
    rate = int(sizes[first : last + 1].max() - sizes[first]) / seconds if seconds else 0
    is_long = times_ns[last] >= LONG_RUN_NS and last > first
    onset = find_onset(view.times_ns, series, first, last) if is_long else None
    return Span(first, last, end, int(series.counts[last]), int(sizes[last]), rate, onset)
