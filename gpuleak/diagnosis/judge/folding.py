"""Folds the call paths that agree into the causes that a report names."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from gpuleak.diagnosis.causes import MANY_PLACES, Cause, CauseKey, by_holder
from gpuleak.diagnosis.judge.evidence import Judgement
from gpuleak.diagnosis.judge.late_rises import is_long_run
from gpuleak.diagnosis.judge.paths import JudgedPath, PathGroup, is_plain, judge_paths
from gpuleak.diagnosis.judge.verdicts import ONE_TIME, worst
from gpuleak.diagnosis.model import BOUNDED
from gpuleak.diagnosis.stacks.call_paths import distinguishing_frames

_FEWEST_IN_A_CACHE = 4


def judge_causes(
    causes: Iterable[Cause], shows_all: bool = False
) -> Iterator[tuple[Cause, Judgement]]:
    """Judges causes of one kind, and splits and joins them by their call paths' verdicts.

    Of the bounded ones only caches are returned. A program's ordinary buffers, a few from one line
    or none that last, need `shows_all`.
    """
    if not (causes := list(causes)) or (not shows_all and _are_ordinary(causes)):
        return
    by_line: dict[CauseKey, list[JudgedPath]] = defaultdict(list)
    for each in judge_paths(causes):
        key = each.cause.key
        by_line[key._replace(place=MANY_PLACES) if each.spans_causes else key].append(each)
    for key, paths in by_line.items():
        growing = [each for each in paths if each.judgement.verdict != BOUNDED]
        bounded = [each for each in paths if each.judgement.verdict == BOUNDED]
        yield from _causes_by_caller(key, growing, bounded)
        if shown := [each for each in bounded if _is_in_window(each.group)]:
            yield from _causes_by_caller(key, shown if shows_all else _caches_among(shown), growing)


def _are_ordinary(causes: Sequence[Cause]) -> bool:
    """Whether no process has enough of them to judge. In a long run, all together may have."""
    holdings = (holding for cause in causes for holding in cause.holdings)
    return not is_long_run(causes[0].view) and all(map(is_plain, by_holder(holdings).values()))


def _causes_by_caller(
    key: CauseKey, paths: Sequence[JudgedPath], siblings: Sequence[JudgedPath]
) -> Iterator[tuple[Cause, Judgement]]:
    """Groups paths into causes, each named by the caller that tells it from the siblings."""
    groups: dict[CauseKey, list[JudgedPath]] = defaultdict(list)
    others = {each.path for each in siblings}
    callers = {path: distinguishing_frames(path, others) for path in {each.path for each in paths}}
    for each in paths:
        judgement = each.judgement
        trend = BOUNDED if judgement.verdict == BOUNDED else "peak" if judgement.is_peak else ""
        groups[key._replace(caller=callers[each.path].place, trend=trend)].append(each)
    for name, members in groups.items():
        holdings = [holding for each in members for holding in each.group.holdings]
        # Of equal verdicts, the largest path's has the most telling reason.
        members.sort(key=lambda each: -sum(holding.peak_count for holding in each.group.holdings))
        judgement = worst(each.judgement for each in members) or ONE_TIME
        yield Cause(name, members[0].group.view, holdings, callers[members[0].path]), judgement


def _is_in_window(group: PathGroup) -> bool:
    """Whether any of it came before the shutdown, and after the start of what was asked about."""
    view = group.view
    end = view.work_end(group.process)
    start = view.moment_at(view.from_ns) if view.selection.start else -1
    for holding in group.holdings:
        entered = 0
        for level in holding.levels:
            if level.entered > entered and start < level.moment <= end:
                return True
            entered = level.entered
    return False


def _caches_among(paths: Sequence[JudgedPath]) -> list[JudgedPath]:
    """The bounded paths that keep several references, alone or else together."""
    if caches := [each for each in paths if _keeps_several(each.group)]:
        return caches
    by_process = by_holder(holding for each in paths for holding in each.group.holdings)
    groups = (PathGroup(paths[0].group.view, holdings) for holdings in by_process.values())
    return list(paths) if any(map(_keeps_several, groups)) else []


def _keeps_several(group: PathGroup) -> bool:
    """Whether it kept several references for a good while, as against having them in flight."""
    if sum(each.peak_count for each in group.holdings) < _FEWEST_IN_A_CACHE:
        return False
    return group.lasting_count() >= _FEWEST_IN_A_CACHE
