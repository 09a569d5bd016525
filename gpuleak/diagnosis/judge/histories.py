"""Sets a level against the work of the processes that it belongs to."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from gpuleak.diagnosis.judge.evidence import Ages, Floats, History
from gpuleak.diagnosis.node_view import NodeView
from gpuleak.diagnosis.selection import FEWEST_ITERATIONS
from gpuleak.diagnosis.series import Figures, Series, gains_of
from gpuleak.trace.model import Holding


def processes_of(holdings: Sequence[Holding]) -> set[int]:
    """The processes whose work the holdings are judged by.

    Many a holder launches nothing, so its owner's work counts too.
    """
    return {site.process for each in holdings for site in (each.holder, each.owner) if site}


def histories_of(
    view: NodeView,
    series: Series,
    work: Figures,
    moments: range,
    holdings: Sequence[Holding] = (),
) -> Iterator[History]:
    """A level's histories: by iterations where those are marked, and by `work` for the rest."""
    iterations, start = view.iterations, moments.start
    whole_work = float(work[moments[-1]] - work[start])
    if (marks := _marks_among(view, moments)) is not None:
        clock = _in_iterations(work + iterations, iterations, marks)
        # The first iteration is warm-up.
        warm = max(start, int(np.searchsorted(iterations, 2)))
        start = min(int(np.searchsorted(clock, iterations[marks[-1]] + 1, "right")), moments.stop)
        marked = range(warm, start)
        whole = float(clock[start - 1] - clock[warm])
        if history := history_by(view, series, clock, marked, whole, holdings):
            yield history._replace(is_in_iterations=True)
    rest = range(start, moments.stop)
    if history := history_by(view, series, work.astype(float), rest, whole_work, holdings):
        yield history


def _marks_among(view: NodeView, moments: range) -> Figures | None:
    """The moments at which iterations begin, if there are enough to judge by."""
    if not view.mark:
        return None
    counts = view.iterations
    marks = moments.start + 1 + gains_of(counts[moments.start : moments.stop])[1:].nonzero()[0]
    are_enough = len(marks) > 1 and counts[marks[-1]] - counts[marks[0]] >= FEWEST_ITERATIONS - 1
    return marks if are_enough else None


def _in_iterations(work: Figures, iterations: Figures, marks: Figures) -> Floats:
    """A clock that counts iterations, with fractions.

    Between the marks, and beyond them, the work shows how far an iteration has got.
    """
    usual = np.median(np.diff(work[marks]) / np.diff(iterations[marks]))
    beyond = work - np.clip(work, work[marks[0]], work[marks[-1]])
    clock: Floats = np.interp(work, work[marks], iterations[marks]) + beyond / usual
    return clock


def history_by(
    view: NodeView,
    series: Series,
    clock: Floats,
    moments: range,
    whole_work: float,
    holdings: Sequence[Holding],
) -> History | None:
    """A level's history against a clock. None if it gains nothing at those moments."""
    gains = series.gaining()[moments.start : moments.stop].nonzero()[0]
    if not len(gains):
        return None
    first, end = moments.start + int(gains[0]), moments.stop
    # What follows the last work is teardown.
    last = max(int(clock[:end].searchsorted(clock[end - 1])), first)
    part = slice(first, last + 1)
    levels = Series(*(each[part] for each in series))
    return History(
        clock[part], view.times_ns[part], levels, whole_work, _ages(view, holdings, clock)
    )


def _ages(view: NodeView, holdings: Collection[Holding], clock: Floats) -> Ages | None:
    """The references' ages on the clock, if those of most are known."""
    known = [(each, each.lives) for each in holdings if each.lives and each.lives.cohorts]
    if 2 * sum(each.peak_count for each, _ in known) <= sum(each.peak_count for each in holdings):
        return None
    parts = []
    for holding, lives in known:
        deaths = [np.inf if each.death is None else each.death for each in lives.cohorts]
        births, counts = [e.birth for e in lives.cohorts], [e.count for e in lives.cohorts]
        cohorts = np.array([births, deaths, counts], float)
        own_work = lives.origin + (cohorts[:2] + 0.5) * lives.bin_work
        cohorts[:2] = np.interp(own_work, view.work(processes_of([holding])), clock)
        cohorts[1, own_work[1] == np.inf] = np.inf
        parts.append(cohorts)
    table = np.concatenate(parts, axis=1)
    return Ages(table[0], table[1], table[2])
