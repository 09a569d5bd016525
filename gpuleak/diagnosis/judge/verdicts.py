"""The one judge, for references of every kind and for the terms of the growth line."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gpuleak.diagnosis.judge import constants as c
from gpuleak.diagnosis.judge.ages import gives_up_old, has_turned_over, old_releases, old_survivors
from gpuleak.diagnosis.judge.evidence import Floats, History, Judgement, Profile, make_profile
from gpuleak.diagnosis.judge.gains import Gains
from gpuleak.diagnosis.model import BOUNDED, LEAK, SEVERITY, UNDECIDED

_SET_UP = round(c.SET_UP_SHARE * c.CELLS)
_CALM = round(c.LONG_CALM_SHARE * c.CELLS)

ONE_TIME = Judgement(BOUNDED, "It was made once or twice, as set-up is.", is_rare=True)
_IN_ONE_GO = Judgement(BOUNDED, "It was made in one go, as set-up is.", is_rare=True)
_FULL = Judgement(BOUNDED, "It reached a limit, and then only replaced its entries.")
_RISES_AND_FALLS = Judgement(
    UNDECIDED,
    "It rose, but it also wanders, as a cache that is filling does. "
    "A run with 3 times the work would decide.",
    wanders=True,
)
_GROWING_PEAK = Judgement(
    UNDECIDED,
    "Each is released, so nothing is lost, but the peak was still growing when the work ended. "
    "A run that reaches its largest input and then works as long again would decide.",
    is_peak=True,
)


class Subject(NamedTuple):
    """What is known of a level beside its history."""

    is_mixed: bool = False
    """It adds up many sources, each of which may be a program's ordinary next stage."""
    is_stranded: bool = False
    was_given_back: bool = False
    """Its owner released all of it, if only at the end."""
    is_indirect: bool = False
    """A library made it, beneath a call of the program's that may make many at once."""

    @property
    def fewest_steps(self) -> int:
        return c.CERTAIN_STEPS if self.is_mixed else c.LEAK_STEPS

    @property
    def fewest_stages(self) -> int:
        return c.SUSPECT_MIXED_STAGES if self.is_mixed else c.SUSPECT_STAGES


def worst(judgements: Iterable[Judgement | None]) -> Judgement | None:
    """The first of the worst."""
    return min(filter(None, judgements), key=lambda e: SEVERITY.index(e.verdict), default=None)


def judge(history: History, subject: Subject) -> Judgement:
    if history.span <= 0:
        return ONE_TIME
    is_late = history.span < c.SHORT_CALM_SHARE * history.whole_work
    judgement = judge_profile(
        make_profile(history), subject._replace(is_mixed=subject.is_mixed or is_late)
    )
    if judgement.verdict == BOUNDED:
        start = _start_of_final_rise(history)
        return (
            worst([judgement, judge(history.since(start), subject) if start else None]) or judgement
        )
    if is_late and not judgement.is_peak and (judgement.verdict != LEAK or subject.was_given_back):
        judgement = _undecided("It rose only in the last part of the work.", 2)
    return judgement if subject.is_stranded else _allowing_for_set_up(history, subject, judgement)


def judge_profile(profile: Profile, subject: Subject) -> Judgement:
    by_count = _judge_count(profile, subject) if profile.low_counts.any() else None
    if by_count and by_count.verdict == LEAK:
        return by_count
    by_bytes = _judge_level(profile.low_bytes, profile, subject)
    if by_count and (_falls(profile.low_bytes) or by_count is _FULL):
        # Entries differ in size, so bytes rise by chance where their number does not.
        lows, counts = profile.low_bytes, profile.low_counts
        full = max(int(np.argmax(counts >= counts[-_SET_UP:].min())), c.CELLS - _CALM - _SET_UP)
        gain = lows[-_SET_UP:].min() - lows[full : full + _SET_UP].max()
        if gain <= _deepest_fall(lows[_SET_UP:]) or by_count.verdict != BOUNDED:
            by_bytes = by_count
        elif gain <= c.CLEAR_FACTOR * _deepest_fall(lows[_SET_UP:]) and by_bytes.verdict == LEAK:
            by_bytes = _RISES_AND_FALLS
    judgement = worst([by_count, by_bytes]) or by_bytes
    if judgement.verdict != LEAK and _peak_grows(profile) and not gives_up_old(profile):
        return _GROWING_PEAK
    return judgement


def _judge_count(profile: Profile, subject: Subject) -> Judgement:
    judgement = _judge_level(profile.low_counts, profile, subject)
    if profile.ages is None or judgement.verdict == LEAK:
        return judgement
    survivors = old_survivors(profile.ages)
    if survivors.pile_up(subject.fewest_steps, c.EVEN_PACE):
        return Judgement(
            LEAK, "Newer ones come and go, but old ones stay and pile up until the work ends."
        )
    if not judgement.wanders:
        return judgement
    if not survivors.have_stopped(subject.fewest_stages):
        return _undecided("Some old ones stay while newer ones come and go.", 2, wanders=True)
    is_cache = gives_up_old(profile) and has_turned_over(profile.ages)
    if is_cache and _has_only_wandered(profile.low_counts, 1):
        return Judgement(BOUNDED, "It gives up its old entries, as a cache does.", wanders=True)
    return judgement


def _judge_level(lows: Floats, profile: Profile, subject: Subject) -> Judgement:
    gains, is_cache, wanders = Gains.of_floor(lows), gives_up_old(profile), _falls(lows)
    # An owner that releases old memory at all manages it, whereas a holder may hit some by chance.
    if profile.ages and not subject.is_stranded:
        is_cache |= old_releases(profile.ages) > c.SHORT_CALM_SHARE * profile.low_counts.max()
    # A level that falls by chance and has no references may be a cache that is still filling.
    pace = c.EVEN_PACE if wanders and not profile.low_counts.any() else c.SLOWING_PACE
    if gains.pile_up(subject.fewest_steps, pace, _deepest_fall(lows[_SET_UP:])) and not is_cache:
        until = f"through {1 - gains.calm_share:.0%} of the work"
        until = "until the work ended" if gains.calm_share < c.SET_UP_SHARE else until
        return Judgement(LEAK, f"It kept growing {until}, and that was not given back meanwhile.")
    if _is_full(lows, profile):
        return _FULL
    if wanders:
        if _has_only_wandered(lows, c.WANDER_SHARE) and not _drifts_up(lows):
            reason = "It falls as well as rises, and ended about where it had been before."
            return Judgement(BOUNDED, reason, wanders=True)
        return _RISES_AND_FALLS
    if len(gains.stages()) < subject.fewest_stages:
        return ONE_TIME
    if gains.have_stopped(subject.fewest_stages):
        return Judgement(BOUNDED, "It stopped growing while the work went on.")
    steps = len(gains.cells)
    if gains.calm_share > c.SHORT_CALM_SHARE or steps >= subject.fewest_steps:
        return _undecided("It grew for much of the work, but not at one pace to the end.", 2)
    factor = max(-(-c.CERTAIN_STEPS // steps), 2)
    return _undecided(f"It grew {steps} times, and had not stopped when the work ended.", factor)


def _undecided(evidence: str, factor: int, wanders: bool = False) -> Judgement:
    more = "twice" if factor == 2 else f"{factor} times"
    return Judgement(UNDECIDED, f"{evidence} A run with {more} the work would decide.", wanders)


def _is_full(lows: Floats, profile: Profile) -> bool:
    """Entries that come and go at a level top show a limit sooner than a calm would."""
    late = round(c.SHORT_CALM_SHARE * c.CELLS)
    return bool(
        lows is profile.low_counts
        and (profile.ages is None or gives_up_old(profile))
        and lows.max() == lows[:-late].max() <= lows[-late:].min() + 1
        and profile.arrivals[-late:].sum() >= c.LEAK_STEPS
    )


def _falls(lows: Floats) -> bool:
    return bool((np.diff(lows[_SET_UP:]) < 0).any())


def _deepest_fall(levels: Floats) -> float:
    return float((np.maximum.accumulate(levels) - levels).max())


def _has_only_wandered(lows: Floats, share_of_fall: float) -> bool:
    """It ended near its earlier highs, or got above them in one step."""
    late = lows[-_CALM:]
    limit = lows[_SET_UP:-_CALM].max() + share_of_fall * _deepest_fall(lows[_SET_UP:])
    above = np.maximum(np.minimum.accumulate(late[::-1])[::-1] - limit, 0)
    steps = Gains(np.diff(above, prepend=0))
    return bool(late[-_SET_UP // 2 :].min() <= limit or len(steps.stages()) < 2)


def _drifts_up(lows: Floats) -> bool:
    """A leak beneath swings that are larger than it lifts their middle and their bottom."""
    _, *quarters = lows.reshape(4, -1)
    means, allowed = np.mean(quarters, axis=1), c.WANDER_SHARE * _deepest_fall(lows[_SET_UP:])
    return bool(
        np.diff(means).min() > allowed / 2 and quarters[-1].min() - quarters[0].min() > allowed
    )


def _peak_grows(profile: Profile) -> bool:
    highs = profile.high_bytes
    peaks = np.maximum.accumulate(
        np.append(highs[:_SET_UP].clip(max=highs[_SET_UP]), highs[_SET_UP:])
    )
    if 3 * profile.low_bytes[-2 * _SET_UP :].min() >= peaks[-1]:
        return False
    gains = Gains(np.diff(peaks, prepend=0))
    late_stages, share = len(gains.stages(1 - c.LONG_CALM_SHARE)), gains.late_share()
    doubles = len(gains.stages()) >= c.SUSPECT_MIXED_STAGES and share >= c.LONG_CALM_SHARE
    doubles &= bool(profile.low_bytes[-_CALM:].min() < c.STRAGGLING_SHARE * peaks[-1])
    return doubles or late_stages >= (c.SUSPECT_MIXED_STAGES if share > c.STRAGGLING_SHARE else 8)


def _start_of_final_rise(history: History) -> int:
    """Where a rise to new heights began that is too late for the cells to show, or 0."""
    series = history.series
    levels = series.counts if series.counts.any() else series.size_bytes
    late = int(np.searchsorted(history.work, history.work[-1] - c.SET_UP_SHARE * history.span))
    before = levels[: max(late, 1)].astype(float)
    if levels[late:].max() <= before.max() + 2 * _deepest_fall(before):
        return 0
    return late + int(np.argmax(levels[late:] > before.max()))


def _allowing_for_set_up(history: History, subject: Subject, judgement: Judgement) -> Judgement:
    """A small program may do little but make its buffers, so that making them is all its work."""
    entered = history.series.entered
    last = int(np.searchsorted(entered, entered[-1]))
    made = int(entered[-1] - entered[0]) + 1
    work_each = (history.work[last] - history.work[0]) / made
    if not last or work_each > c.WORK_TO_MAKE or history.is_in_iterations or judgement.is_peak:
        return judgement
    is_quick = history.times_ns[last] - history.times_ns[0] < c.BURST_NS
    is_few, is_sized = made < c.CERTAIN_STEPS, history.series.size_bytes.any()
    if (
        (is_quick and (made < c.LEAK_STEPS or subject.was_given_back or subject.is_indirect))
        or (is_few and subject.was_given_back)
        or (subject.is_indirect and not is_sized and work_each < 2)
    ):
        return _IN_ONE_GO
    if subject.was_given_back or (is_quick and is_few):
        return Judgement(
            UNDECIDED,
            "The program did little but make these, which may be its set-up. "
            "A run that goes on to compute would decide.",
        )
    return judgement
