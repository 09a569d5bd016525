"""Judges each call path in its own process, and then with the others that may know better."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpuleak.diagnosis.causes import Cause
from gpuleak.diagnosis.judge import constants as c
from gpuleak.diagnosis.judge.evidence import (
    History,
    Judgement,
    LevelTraits,
    added_profiles,
    make_profile,
)
from gpuleak.diagnosis.judge.histories import histories_of, history_by, processes_of
from gpuleak.diagnosis.judge.late_rises import is_long_run, judge_late_rise
from gpuleak.diagnosis.judge.set_up import PERHAPS_SET_UP
from gpuleak.diagnosis.judge.uncounted import allowing_for_unseen_work
from gpuleak.diagnosis.judge.verdicts import ONE_TIME, judge, judge_profile, worst
from gpuleak.diagnosis.model import BOUNDED, LEAK, UNDECIDED
from gpuleak.diagnosis.module_calls import is_from_many_passes, may_have_failed_at_loading
from gpuleak.diagnosis.node_view import NodeView
from gpuleak.diagnosis.series import Series
from gpuleak.diagnosis.stacks.call_paths import CallPath
from gpuleak.trace.model import INSIDE, STRANDED_STATES, Holding

_IN_FLIGHT = Judgement(BOUNDED, "Each is released while the work goes on.")
_HANDED_OVER = Judgement(BOUNDED, "It only took the place of other entries in the same cache.")


class _Rise(NamedTuple):
    """A history from its first gain to its last arrival."""

    from_ns: int
    until_ns: int
    gain: int


def _last_rise(histories: Sequence[History]) -> _Rise:
    if not histories:
        return _Rise(0, 0, 0)
    times_ns, own = histories[-1].times_ns, histories[-1].series
    last = own.last_arrival()
    return _Rise(int(times_ns[0]), int(times_ns[last]), int(own.counts[last] - own.counts[0]))


@dataclass
class PathGroup:
    """Holdings of one process that are judged as one."""

    view: NodeView
    holdings: list[Holding]
    is_mixed: bool = False
    _rise: _Rise | None = None

    @property
    def process(self) -> int:
        return self.holdings[0].holder.process

    @property
    def traits(self) -> LevelTraits:
        first, endings = self.holdings[0], [e for each in self.holdings for e in each.endings]
        is_own = first.state in ("private", "unused", "open")
        stack = self.view.main_stack(self.holdings)
        # Python gives everything back in the end, so that excuses only a loop that is a library's.
        is_own |= first.state == INSIDE and stack.is_beneath_python_library
        was_given_back = is_own and self.view.has_let_go(self.holdings)
        was_given_back &= all(each.how == "call" for each in endings)
        is_indirect = is_own and stack.is_known_library
        return LevelTraits(
            self.is_mixed,
            first.state in STRANDED_STATES,
            was_given_back,
            is_indirect,
            first.state == INSIDE,
            was_cut_short=first.state == INSIDE and may_have_failed_at_loading(self.view, stack),
        )

    def histories(self) -> list[History]:
        """They are not kept, since those of thousands of paths would fill the memory."""
        view = self.view
        # The ages of what came before an attach are not known.
        aged = () if view.displacement.displaced_by(self.holdings) else self.holdings
        clock = view.work if self.holdings[0].kind == "event" else view.work_beside_events
        work, series = (
            clock(processes_of(self.holdings)),
            view.displacement.net_series(self.holdings),
        )
        moments = view.working_moments(self.process)
        histories = list(histories_of(view, series, work, moments, aged)) if moments else []
        self._rise = _last_rise(histories)
        return histories

    def suspect_rise(self) -> _Rise | None:
        """Its last rise, if that was by more than set-up."""
        most = sum(max((e.count for e in each.levels), default=0) for each in self.holdings)
        if most < c.SUSPECT_STAGES:
            return None
        rise = self._rise or _last_rise(self.histories())
        return rise if rise.gain >= c.SUSPECT_STAGES else None

    def lasting_count(self) -> int:
        """The most that it kept through a good part of the work, as against having in flight."""
        view = self.view
        work, series = view.work(processes_of(self.holdings)), view.series(self.holdings)
        moments = range(view.work_end(self.process) + 1)
        history = history_by(view, series, work.astype(float), moments, 0, ())
        lows = make_profile(history).low_counts if history and history.span else np.zeros(c.CELLS)
        part = round(c.SHORT_CALM_SHARE * c.CELLS)
        kept = int(np.lib.stride_tricks.sliding_window_view(lows, part).min(axis=1).max())
        # Where launches were not counted, the work may all come after the last call.
        return (
            kept
            if view.counts_work(self.process)
            else max(kept, self._kept_in_silence(series, moments[-1]))
        )

    def _kept_in_silence(self, series: Series, end: int) -> int:
        """How many it still had a moment after its last arrival, if the process lived on."""
        last = series.last_arrival(end)
        later = self.view.moment_at(int(self.view.times_ns[last]) + c.BURST_NS)
        is_silent = self.view.work_end_ns(self.process) > self.view.times_ns[last] + c.BURST_NS
        return int(series.counts[later]) if is_silent else 0

    def judge(self) -> Judgement:
        """The worst verdict on its histories."""
        holdings = [each for each in self.holdings if each.levels]
        most = sum(each.peak_count for each in holdings)
        histories = () if is_plain(holdings) else self.histories()
        judgement = worst(map(self._judge_history, histories)) or ONE_TIME
        is_busy = sum(each.levels[-1].entered for each in holdings) >= c.SUSPECT_STAGES * most
        is_left = any(each.levels[-1].count for each in holdings) or any(
            ending.how != "call" for each in holdings for ending in each.endings
        )
        return _IN_FLIGHT if judgement.is_rare and is_busy and not is_left else judgement

    def _judge_history(self, history: History) -> Judgement:
        view, traits = self.view, self.traits
        judgement = judge(history, traits)
        # Asked only now, since it reads all the stacks of the process.
        if judgement is PERHAPS_SET_UP and is_from_many_passes(view, self.holdings):
            judgement = judge(history, traits._replace(is_computed=True))
        is_counted = history.is_in_iterations or view.counts_work(self.process)
        if is_counted or judgement.verdict == BOUNDED:
            return judgement
        return allowing_for_unseen_work(view, self.holdings, history, traits, judgement)


def is_plain(holdings: Sequence[Holding]) -> bool:
    """Whether they are a buffer or two of one size, as most are, and need no closer look."""
    if sum(each.peak_count for each in holdings) >= c.SUSPECT_STAGES:
        return False
    sizes = {e.size_bytes for each in holdings for part in (each.levels, each.peaks) for e in part}
    return len(sizes) <= c.SUSPECT_STAGES


@dataclass
class JudgedPath:
    """One call path in one process, with its verdict so far."""

    cause: Cause
    """The cause with all the paths that pass through the same line of the user's."""
    path: CallPath
    group: PathGroup
    judgement: Judgement
    spans_causes: bool = False
    """Whether its verdict is that of the rare paths of several causes together."""


def judge_paths(causes: Sequence[Cause]) -> list[JudgedPath]:
    """A verdict for each call path of the causes, which are of one kind and on one node."""
    paths = [
        JudgedPath(cause, path, group := PathGroup(cause.view, holdings), group.judge())
        for cause in causes
        for (_, path), holdings in cause.by_path.items()
    ]
    for same_path in _groups(paths, lambda each: (each.cause.key, each.path)):
        _compare_processes(same_path)
        _add_up_late_rises(same_path)
    for same_line in _groups(paths, lambda each: (each.cause.key, each.group.process)):
        _pool_undecided(same_line)
        _pool_rare(same_line, spans_causes=False)
    for same_library in _groups(paths, lambda each: (each.cause.key[:4], each.group.process)):
        _excuse_handovers(same_library)
        if len({each.cause.key for each in same_library}) > 1:
            _pool_rare(same_library, spans_causes=True)
    return paths


def _groups(
    paths: Iterable[JudgedPath], key: Callable[[JudgedPath], Hashable]
) -> list[list[JudgedPath]]:
    """The paths that share a key with another, grouped by it."""
    groups = defaultdict(list)
    for each in paths:
        groups[key(each)].append(each)
    return [group for group in groups.values() if len(group) > 1]


def _joined_group(paths: Sequence[JudgedPath], is_mixed: bool) -> PathGroup:
    return PathGroup(
        paths[0].group.view, [e for each in paths for e in each.group.holdings], is_mixed
    )


def _compare_processes(paths: Sequence[JudgedPath]) -> None:
    """Judges a wandering path again, by its sum over the processes.

    Chance evens out among ranks, and a trend does not.
    """
    wandering = [each for each in paths if each.judgement.wanders]
    if not wandering:
        return
    leaking = [each for each in paths if each.judgement.verdict == LEAK]
    histories = [each.group.histories()[0] for each in wandering + leaking]
    if len(profiles := [make_profile(each) for each in histories if each.span]) > 1:
        judgement = judge_profile(added_profiles(profiles), paths[0].group.traits)
        for each in wandering:
            is_alone = each.judgement.verdict == BOUNDED and not each.group.traits.is_stranded
            if not (leaking and is_alone):
                each.judgement = judgement


def _add_up_late_rises(paths: Sequence[JudgedPath]) -> None:
    """Judges a path's late rise in a long run again, by its sum over the processes.

    A slow leak takes hours to show in one rank. Ranks that lose a buffer in turn show it sooner.
    """
    view = paths[0].group.view
    unsure = [each for each in paths if each.judgement.verdict != LEAK]
    if len(unsure) < 2 or not is_long_run(view):
        return
    holdings = [holding for each in unsure for holding in each.group.holdings]
    if not (judgement := judge_late_rise(view, holdings)):
        return
    for each in unsure:
        each.judgement = worst([each.judgement, judgement]) or judgement


def _pool_undecided(paths: Sequence[JudgedPath]) -> None:
    """Calls a line's undecided paths a leak if together they are one.

    One loop may reach a line by many paths, each of which has too little to show.
    """
    undecided = [e for e in paths if e.judgement.verdict == UNDECIDED and not e.judgement.is_peak]
    rare = [each for each in paths if each.judgement.is_rare]
    for members in (undecided, undecided + rare) if undecided else ():
        if (
            len(members) > 1
            and (judgement := _joined_group(members, False).judge()).verdict == LEAK
        ):
            for each in members:
                each.judgement = judgement
            return


def _pool_rare(paths: Sequence[JudgedPath], spans_causes: bool) -> None:
    """Judges together the paths that each gained only once or twice, since those add up."""
    rare = [each for each in paths if each.judgement.is_rare and each.judgement.verdict == BOUNDED]
    if len(rare) > 1 and (judgement := _joined_group(rare, True).judge()).verdict != BOUNDED:
        for each in rare:
            each.judgement, each.spans_causes = judgement, spans_causes


def _excuse_handovers(paths: Sequence[JudgedPath]) -> None:
    """Calls a path bounded if it only took the place of others.

    In a cache that two phases share, the later one's entries rise as the earlier one's go.
    """
    rises = [
        (each, rise)
        for each in paths
        if each.judgement.verdict != BOUNDED and not each.judgement.is_peak
        if (rise := each.group.suspect_rise())
    ]
    if not rises:
        return
    view = paths[0].group.view
    everyone = view.displacement.net_series(_joined_group(paths, True).holdings)
    for each, (from_ns, until_ns, gain) in rises:
        counts = everyone.low_counts[view.moment_at(from_ns) + 1 : view.moment_at(until_ns) + 1]
        if len(counts) and np.ptp(counts) <= gain / 2:
            each.judgement = _HANDED_OVER
