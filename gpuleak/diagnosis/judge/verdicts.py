"""The one judge, for references of every kind and for the terms of the growth line."""

from collections.abc import Iterable

import numpy as np

from gpuleak.diagnosis.judge import constants as c
from gpuleak.diagnosis.judge import levels
from gpuleak.diagnosis.judge.ages import gives_up_old, has_turned_over, old_survivors
from gpuleak.diagnosis.judge.evidence import (
    Floats,
    History,
    Judgement,
    LevelTraits,
    Profile,
    make_profile,
)
from gpuleak.diagnosis.judge.gains import Gains
from gpuleak.diagnosis.judge.set_up import allowing_for_set_up
from gpuleak.diagnosis.model import BOUNDED, LEAK, SEVERITY, UNDECIDED

ONE_TIME = Judgement(BOUNDED, "It was made once or twice, as set-up is.", is_rare=True)
_FULL = Judgement(BOUNDED, "It reached a limit, and then only replaced its entries.")
_RISES_AND_FALLS = Judgement(
    UNDECIDED,
    "It rose, but it also wanders, as a cache that is filling does. "
    "A run with 3 times the work would decide.",
    wanders=True,
)
_EVER_LARGER = Judgement(
    LEAK, "Ever larger ones took the place of the others, and some were kept all along."
)
_BACKLOG = Judgement(
    UNDECIDED,
    "Old ones are released, but more slowly than new ones come, as in a queue whose reader falls "
    "behind. If it has a limit, a run that reaches that would decide.",
)
_GROWING_PEAK = Judgement(
    UNDECIDED,
    "Each is released, so nothing is lost, but the peak was still growing when the work ended. "
    "A run that reaches its largest input and then works as long again would decide.",
    is_peak=True,
)


def worst(judgements: Iterable[Judgement | None]) -> Judgement | None:
    """The judgement with the worst verdict, and the first of equals."""
    return min(filter(None, judgements), key=lambda e: SEVERITY.index(e.verdict), default=None)


def judge(history: History, traits: LevelTraits) -> Judgement:
    """The verdict on one level's history, allowing for set-up and for a late rise."""
    if history.span <= 0:
        return ONE_TIME
    is_late = history.span < c.SHORT_CALM_SHARE * history.whole_work
    duration_ns = history.times_ns[-1] - history.times_ns[0]
    may_be_phase = is_late and duration_ns < c.LASTING_RISE_NS
    judgement = judge_profile(
        make_profile(history), traits._replace(is_mixed=True) if may_be_phase else traits
    )
    # A profile spreads one thinned moment over many cells.
    if judgement.verdict == LEAK and history.series.gaining().sum() < c.SUSPECT_STAGES:
        judgement = _undecided("It rose too briefly for the trace to show its pace.", 2)
    if judgement.verdict == BOUNDED:
        start = levels.start_of_final_rise(history)
        return (
            worst([judgement, judge(history.since(start), traits) if start else None]) or judgement
        )
    if judgement.verdict == UNDECIDED and duration_ns >= c.LONG_RUN_NS:
        start = levels.start_of_final_rise(history)
        if start and (closer := judge(history.since(start), traits)).verdict == LEAK:
            return closer
    if is_late and judgement.wanders:
        # A sum over ranks would not know that it was late.
        judgement = judgement._replace(wanders=traits.is_mixed)
    elif is_late and not judgement.is_peak and (judgement.verdict != LEAK or traits.was_given_back):
        judgement = _undecided("It rose only in the last part of the work.", 2)
    return judgement if traits.is_stranded else allowing_for_set_up(history, traits, judgement)


def judge_profile(profile: Profile, traits: LevelTraits) -> Judgement:
    """The verdict on a profile: the worse of those on its count and on its bytes."""
    by_count = _judge_count(profile, traits) if profile.low_counts.any() else None
    if by_count and by_count.verdict == LEAK:
        return by_count
    by_bytes = _judge_level(profile.low_bytes, profile, traits)
    if by_count and (levels.falls(profile.low_bytes) or by_count is _FULL):
        by_bytes = _allowing_for_sizes(profile, by_count, by_bytes)
    judgement = worst([by_count, by_bytes]) or by_bytes
    if judgement.verdict != LEAK:
        judgement = _allowing_for_growing_sizes(profile, traits, judgement)
    # Where their number rises too, not each is released.
    piles_up = by_count and by_count.verdict == UNDECIDED and not by_count.wanders
    if judgement.verdict == LEAK or piles_up:
        return judgement
    if levels.peak_grows(profile) and not gives_up_old(profile):
        return _GROWING_PEAK
    return judgement


def _allowing_for_sizes(profile: Profile, by_count: Judgement, by_bytes: Judgement) -> Judgement:
    """Chooses between the verdicts by count and by bytes.

    Entries differ in size, so bytes rise by chance where their number does not.
    """
    lows, counts = profile.low_bytes, profile.low_counts
    full = int(np.argmax(counts >= counts[-c.SET_UP_CELLS :].min()))
    since = max(full, c.CELLS - c.CALM_CELLS - c.SET_UP_CELLS)
    gain = lows[-c.SET_UP_CELLS :].min() - lows[since : since + c.SET_UP_CELLS].max()
    fall, is_leak = levels.deepest_fall(lows[c.SET_UP_CELLS :]), by_bytes.verdict == LEAK
    if by_count.verdict != BOUNDED or (gain <= fall and full >= c.SET_UP_CELLS):
        return by_count
    if gain > c.CLEAR_FACTOR * fall:
        return by_bytes
    return _RISES_AND_FALLS if is_leak else by_count


def _allowing_for_growing_sizes(
    profile: Profile, traits: LevelTraits, judgement: Judgement
) -> Judgement:
    """Hardens a judgement where the references are ever larger, though no more."""
    if not (sizes := levels.growing_sizes(profile)):
        return judgement
    if sizes.pile_up(traits.fewest_steps):
        return _EVER_LARGER
    is_rising = len(sizes.cells) >= c.LEAK_STEPS and not sizes.have_stopped(c.SUSPECT_STAGES)
    if judgement.verdict == BOUNDED and is_rising:
        return _undecided(
            "Larger and larger ones took the place of the others.", 2, judgement.wanders
        )
    return judgement


def _judge_count(profile: Profile, traits: LevelTraits) -> Judgement:
    """The verdict on the number of references, corrected by what their ages show."""
    judgement = _judge_level(profile.low_counts, profile, traits)
    if profile.ages is None or judgement.verdict == LEAK:
        return judgement
    survivors = old_survivors(profile.ages)
    if survivors.pile_up(traits.fewest_steps):
        return Judgement(
            LEAK, "Newer ones come and go, but old ones stay and pile up until the work ends."
        )
    has_turnover = judgement.wanders or (judgement is not _FULL and profile.ages.old_releases)
    if has_turnover and not survivors.have_stopped(traits.fewest_stages):
        return _undecided("Some old ones stay while newer ones come and go.", 2, judgement.wanders)
    if not judgement.wanders:
        return judgement
    is_cache = gives_up_old(profile) and has_turned_over(profile.ages)
    counts = profile.low_counts
    if is_cache and levels.has_only_wandered(counts, 1) and not levels.keeps_more(counts):
        return Judgement(BOUNDED, "It gives up its old entries, as a cache does.", wanders=True)
    return judgement


def _judge_level(lows: Floats, profile: Profile, traits: LevelTraits) -> Judgement:
    """The verdict on the lowest count or bytes in each cell."""
    gains, is_cache, wanders = Gains.of_floor(lows), gives_up_old(profile), levels.falls(lows)
    # An owner that releases old memory at all manages it, whereas a holder may hit some by chance.
    if profile.ages and not traits.is_stranded:
        most = float(profile.low_counts.max())
        is_cache |= profile.ages.old_releases > c.SHORT_CALM_SHARE * most
    # Entries that are evicted by chance make room for others, so such a pile grows ever slower.
    may_slow = wanders and traits.is_stranded and levels.sets_new_highs(profile.low_bytes)
    may_slow &= profile.ages is None or profile.ages.old_releases > 0
    noise = levels.deepest_fall(lows[c.SET_UP_CELLS :])
    piles_up = gains.pile_up(traits.fewest_steps, noise, may_slow)
    if piles_up and not is_cache:
        until = f"through {1 - gains.calm_share:.0%} of the work"
        until = "until the work ended" if gains.calm_share < c.SET_UP_SHARE else until
        return Judgement(LEAK, f"It kept growing {until}, and that was not given back meanwhile.")
    if levels.is_full(lows, profile):
        return _FULL
    if wanders:
        if levels.has_only_wandered(lows, c.WANDER_SHARE) and not (
            levels.keeps_more(lows) or levels.drifts_up(lows)
        ):
            reason = "It falls as well as rises, and ended about where it had been before."
            return Judgement(BOUNDED, reason, wanders=True)
        return _RISES_AND_FALLS
    if len(gains.stages()) < traits.fewest_stages:
        return ONE_TIME
    if gains.have_stopped(traits.fewest_stages):
        return Judgement(BOUNDED, "It stopped growing while the work went on.")
    if piles_up and lows is profile.low_counts:
        return _BACKLOG
    steps = len(gains.cells)
    if gains.calm_share > c.SHORT_CALM_SHARE or steps >= traits.fewest_steps:
        return _undecided("It grew for much of the work, but not at one pace to the end.", 2)
    factor = max(-(-c.CERTAIN_STEPS // steps), 2)
    return _undecided(f"It grew {steps} times, and had not stopped when the work ended.", factor)


def _undecided(evidence: str, factor: int, wanders: bool = False) -> Judgement:
    more = "twice" if factor == 2 else f"{factor} times"
    return Judgement(UNDECIDED, f"{evidence} A run with {more} the work would decide.", wanders)
