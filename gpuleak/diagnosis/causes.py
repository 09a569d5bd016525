"""Groups holdings into causes: one kind, one holding library, one line of the owner's."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpuleak.diagnosis.model import SEVERITY, FailedAllocation
from gpuleak.diagnosis.node_view import NodeView
from gpuleak.diagnosis.series import Series, added, frozen_after
from gpuleak.diagnosis.stacks import StackReading
from gpuleak.diagnosis.trend import History, Judgement, Standard, judge_trend
from gpuleak.trace.model import Holding


class CauseKey(NamedTuple):
    kind: str
    memory: str
    library: str
    component: str | None
    place: tuple[str, str, int]


@dataclass
class Cause:
    """On one node."""

    key: CauseKey
    view: NodeView
    holdings: list[Holding]

    @property
    def stack(self) -> StackReading:
        """One of its holders' stacks."""
        return self.view.stacks[self.holdings[0].holder.stack]

    @cached_property
    def series(self) -> Series:
        return self.view.series(self.holdings)

    @cached_property
    def by_holder(self) -> dict[int, list[Holding]]:
        groups = defaultdict(list)
        for holding in self.holdings:
            groups[holding.holder.process].append(holding)
        return dict(groups)

    @cached_property
    def work_end(self) -> int:
        """The last moment at which one of its holders was still working."""
        return self.view.moment_at(max(map(self.view.work_end_ns, self.by_holder)))

    @cached_property
    def histories(self) -> list[History]:
        """Processes that ran one after another are judged apart, or their caches would add up."""
        spans = sorted(filter(None, map(self._span, self.by_holder)), key=lambda span: span.first)
        cohorts: list[list[_Span]] = []
        for span in spans:
            if cohorts and span.first <= min(other.work_end for other in cohorts[-1]):
                cohorts[-1].append(span)
            else:
                cohorts.append([span])
        return [self._history(cohort) for cohort in cohorts]

    def judge_by_trend(self, standard: Standard) -> Judgement | None:
        """None if it appears only in start-up or shutdown."""
        return worst(judge_trend(history, standard) for history in self.histories)

    def _span(self, process: int) -> "_Span | None":
        view, series = self.view, self.view.net_series(self.by_holder[process])
        work_end = view.moment_at(view.work_end_ns(process))
        work_start = view.moment_at(view.work_start_ns(process))
        arrivals = np.flatnonzero(np.diff(series.entered[: work_end + 1], prepend=0))
        is_before_window = (
            view.selection.start and not (arrivals > view.moment_at(view.from_ns)).any()
        )
        if not len(arrivals) or is_before_window:
            return None
        last = int(arrivals[-1])
        first = int(arrivals[min(int(np.searchsorted(arrivals, work_start)), len(arrivals) - 1)])
        gone = np.flatnonzero(series.counts[last : work_end + 1] * 2 < series.counts[last])
        released = last + int(gone[0]) if len(gone) else None
        return _Span(process, frozen_after(series, last), first, last, released, work_end)

    def _history(self, cohort: list["_Span"]) -> History:
        view, holders = self.view, [span.process for span in cohort]
        holdings = [holding for process in holders for holding in self.by_holder[process]]
        owners = {holding.owner.process for holding in holdings if holding.owner}
        first, last = cohort[0].first, max(span.last for span in cohort)
        work_end = max(span.work_end for span in cohort)
        end_ns = max(map(view.work_end_ns, holders))
        held_until_ns = max(
            end_ns if span.released is None else int(view.times_ns[span.released])
            for span in cohort
        )
        activity = view.activity(owners.union(holders))
        endings = [ending for holding in holdings for ending in holding.endings]
        return History(
            times_ns=view.times_ns,
            series=added(span.series for span in cohort),
            first=first,
            last=last,
            holder_count=len(cohort),
            work_during=int(activity[last] - activity[first]),
            work_after=int(activity[work_end] - activity[last]),
            held_after_ns=held_until_ns - int(view.times_ns[last]),
            ran_after_ns=end_ns - int(view.times_ns[last]),
            was_released=bool(endings) and all(ending.how == "call" for ending in endings),
            iterations=view.iterations[: work_end + 1],
            is_python=view.stacks[holdings[0].holder.stack].has_python,
        )


class _Span(NamedTuple):
    process: int
    series: Series
    first: int
    last: int
    released: int | None
    work_end: int


class Case(NamedTuple):
    """A cause with its verdict, and the words for it."""

    cause: Cause
    judgement: Judgement
    summary: str
    """With {bytes} and {count} to fill in, and {s} for a plural."""
    advice: tuple[str, ...] = ()
    measure: str = "size"
    """Its bytes are its references' "size", their measured "overhead", or "none"."""
    labels: tuple[str, str] | None = None
    offers_remedies: bool = True
    failed_allocation: FailedAllocation | None = None
    moment: int | None = None
    """When to measure it, if not at its peak."""


def worst(judgements: Iterable[Judgement | None]) -> Judgement | None:
    return min(filter(None, judgements), key=lambda e: SEVERITY.index(e.verdict), default=None)


def find_causes(view: NodeView, kind: str, reference_kinds: str, states: str) -> Iterator[Cause]:
    """`reference_kinds` and `states` are lists with spaces between."""
    groups: dict[CauseKey, list[Holding]] = defaultdict(list)
    for pair in itertools.product(reference_kinds.split(), states.split()):
        for holding in view.holdings_of(*pair):
            holder = view.stacks[holding.holder.stack]
            site, _ = view.owner_site(holding) or (holding.holder, None)
            place = view.stacks[site.stack].place
            # A library's one cache takes in every buffer of a function, whichever line frees it.
            if holder.is_known_library and holding.state == "stranded":
                place = (*place[:2], 0)
            key = CauseKey(kind, holding.memory, holder.library, holder.component, place)
            groups[key].append(holding)
    return (Cause(key, view, holdings) for key, holdings in groups.items())
