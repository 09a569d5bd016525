"""A process's work clock, as the short list of gains that a trace keeps."""

from collections.abc import Mapping
from itertools import accumulate

from gpuleak.trace.model import Process


def work_gains(totals: Mapping[int, int]) -> list[int]:
    """Turns totals by moment, in order, into the gain at each moment from the first of them."""
    gains: list[int] = []
    first, before = min(totals, default=0), 0
    for moment, total in totals.items():
        if total > before:
            gains += [0] * (moment - first - len(gains)) + [total - before]
            before = total
    return gains


def work_totals(process: Process) -> dict[int, int]:
    """A process's work so far, by moment."""
    return dict(enumerate(accumulate(process.work), process.first_work))
