"""Groups holdings into causes: one kind, one holding library, one line of the owner's."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

from gpuleak.diagnosis.findings.holders import HolderFigures, Span, measure_holder
from gpuleak.diagnosis.judge.evidence import Judgement
from gpuleak.diagnosis.model import FailedAllocation
from gpuleak.diagnosis.node_view import NodeView
from gpuleak.diagnosis.pools import is_segment
from gpuleak.diagnosis.series import Series
from gpuleak.diagnosis.stacks.call_paths import Callers, CallPath, is_in_a_librarys_cache, path_of
from gpuleak.diagnosis.stacks.reading import NOWHERE, Place, StackReading
from gpuleak.trace.model import Holding

MANY_PLACES: Place = ("", "*", 0)
_WORKSPACES: Place = ("", "", -1)
"""Keeps a pool's blocks without a stack apart from those of a thread with no line of the user's."""


class CauseKey(NamedTuple):
    """What tells one cause from another. Equal keys on several nodes make one finding."""

    kind: str
    memory: str
    library: str
    component: str | None
    place: Place
    """The owner's line of user code, or the holder's if the owner is unknown."""
    caller: Place = NOWHERE
    """A line further out, where the paths through `place` have different verdicts."""
    trend: str = ""
    """Keeps what is "bounded" or only a "peak" apart from what piles up on the same path."""


def by_holder(holdings: Iterable[Holding]) -> dict[int, list[Holding]]:
    """The holdings, by the index of the process that holds them."""
    groups = defaultdict(list)
    for holding in holdings:
        groups[holding.holder.process].append(holding)
    return dict(groups)


@dataclass
class Cause:
    """The holdings on one node that share a key."""

    key: CauseKey
    view: NodeView
    holdings: list[Holding]
    callers: Callers = Callers()  # noqa: RUF009
    named: Sequence[Holding] = ()
    """The holdings that its key stands for, where others have been joined to them."""

    @property
    def stack(self) -> StackReading:
        return self.view.main_stack(self.holdings)

    @cached_property
    def series(self) -> Series:
        return self.view.series(self.holdings)

    @cached_property
    def by_holder(self) -> dict[int, list[Holding]]:
        return by_holder(self.holdings)

    @cached_property
    def by_path(self) -> dict[tuple[int, CallPath], list[Holding]]:
        """Its holdings, by holding process and call path."""
        groups = defaultdict(list)
        for holding in self.holdings:
            groups[holding.holder.process, path_of(self.view, holding)].append(holding)
        return dict(groups)

    @cached_property
    def figures_by_holder(self) -> dict[int, HolderFigures]:
        return {
            process: measure_holder(self.view, holdings, self.work_end)
            for process, holdings in self.by_holder.items()
        }

    @property
    def spans(self) -> list[Span]:
        return [each.span for each in self.figures_by_holder.values() if each.span]

    def spans_on(self, device: int) -> list[Span]:
        """The spans of what each holder has on one device."""
        spans = []
        for process, holdings in self.by_holder.items():
            here = [each for each in holdings if each.device == device]
            if len(here) == len(holdings):
                spans.append(self.figures_by_holder[process].span)
            elif here:
                spans.append(measure_holder(self.view, here, self.work_end).span)
        return list(filter(None, spans))

    @cached_property
    def work_end(self) -> int:
        """The last moment at which one of its holders was still working."""
        return self.view.moment_at(max(map(self.view.work_end_ns, self.by_holder)))


class JudgedCause(NamedTuple):
    """A cause with its verdict, and the words for it."""

    cause: Cause
    judgement: Judgement
    summary: str
    """The finding's title, with {bytes}, {count} and {source} to fill in, and {s} for a plural."""
    advice: tuple[str, ...] = ()
    measure: str = "size"
    """Where its bytes come from: its references' "size", their measured "overhead", or "none"."""
    labels: tuple[str, str] | None = None
    offers_remedies: bool = True
    failed_allocation: FailedAllocation | None = None
    moment: int | None = None
    """When to measure it, if not at its peak."""
    kind: str | None = None
    """The finding's kind, if that is not its cause's."""


def find_causes(view: NodeView, kind: str, reference_kinds: str, states: str) -> list[Cause]:
    """Groups the holdings of these kinds and states into causes for a finding of `kind`.

    `reference_kinds` and `states` are lists with spaces between.
    """
    groups: dict[CauseKey, list[Holding]] = defaultdict(list)
    for pair in _pairs(reference_kinds, states):
        for holding in view.holdings_of(*pair):
            if not is_segment(holding):
                groups[_key_of(view, kind, holding)].append(holding)
    return [Cause(key, view, holdings) for key, holdings in groups.items()]


@cache
def _pairs(reference_kinds: str, states: str) -> list[tuple[str, str]]:
    return list(itertools.product(reference_kinds.split(), states.split()))


def _key_of(view: NodeView, kind: str, holding: Holding) -> CauseKey:
    holder = view.stacks[holding.holder.stack]
    site, _ = view.owner_site(holding) or (holding.holder, None)
    place = view.stacks[site.stack].place
    if is_in_a_librarys_cache(view, holding):
        place = (*place[:2], 0)
    elif holding.pool and not holder.frames:
        place = _WORKSPACES
    return CauseKey(kind, holding.memory, holding.pool or holder.library, holder.component, place)
