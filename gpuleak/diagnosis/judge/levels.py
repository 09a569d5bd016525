"""What the shape of a level shows where it does not only rise."""

import numpy as np

from gpuleak.diagnosis.judge import constants as c
from gpuleak.diagnosis.judge.ages import gives_up_old
from gpuleak.diagnosis.judge.evidence import Floats, History, Profile
from gpuleak.diagnosis.judge.gains import Gains, floor_of


def is_full(lows: Floats, profile: Profile) -> bool:
    """Whether it is a cache that has reached its limit.

    Entries that come and go at a level top show a limit sooner than a calm would.
    """
    late = round(c.SHORT_CALM_SHARE * c.CELLS)
    return bool(
        lows is profile.low_counts
        and (profile.ages is None or gives_up_old(profile))
        and lows.max() == lows[:-late].max() <= lows[-late:].min() + 1
        and profile.arrivals[-late:].sum() >= c.LEAK_STEPS
    )


def falls(lows: Floats) -> bool:
    """Whether the level ever falls after its set-up."""
    return bool(np.count_nonzero(lows[c.SET_UP_CELLS + 1 :] < lows[c.SET_UP_CELLS : -1]))


def deepest_fall(levels: Floats) -> float:
    return float((np.maximum.accumulate(levels) - levels).max())


def sets_new_highs(lows: Floats) -> bool:
    """Whether the level rose well above its earlier highs late in the work.

    A cache with a limit in bytes does not, however its count wanders.
    """
    return bool(
        lows[-c.CALM_CELLS :].max() > (1 + c.STRAGGLING_SHARE) * lows[: -c.CALM_CELLS].max()
    )


def has_only_wandered(lows: Floats, share_of_fall: float) -> bool:
    """Whether it ended near its earlier highs, or got above them in one step."""
    late = lows[-c.CALM_CELLS :]
    limit = lows[c.SET_UP_CELLS : -c.CALM_CELLS].max() + share_of_fall * deepest_fall(
        lows[c.SET_UP_CELLS :]
    )
    above = np.maximum(floor_of(late) - limit, 0)
    steps = Gains(np.diff(above, prepend=0))
    return bool(late[-c.SET_UP_CELLS // 2 :].min() <= limit or len(steps.stages()) < 2)


def keeps_more(lows: Floats) -> bool:
    """Whether its floor went on rising through a few falls.

    A few falls are no chance, so what outlasted them was kept.
    """
    falling = np.flatnonzero(np.diff(lows) < 0)
    if not 0 < len(falling) < c.LEAK_STEPS:
        return False
    gains = np.diff(floor_of(lows))
    return len(Gains(gains[c.SET_UP_CELLS : falling[-1] + 1]).stages()) > 1 and bool(
        gains[-c.CALM_CELLS :].any()
    )


def drifts_up(lows: Floats) -> bool:
    """Whether it rises from one quarter of the work to the next.

    A leak beneath swings that are larger than it lifts their middle and their bottom.
    """
    _, *quarters = lows.reshape(4, -1)
    earlier, later = np.diff(np.mean(quarters, axis=1))
    allowed = c.WANDER_SHARE * deepest_fall(lows[c.SET_UP_CELLS :])
    return bool(
        min(earlier, later) > allowed / 2
        and later > c.SLOWING_PACE * earlier
        and quarters[-1].min() - quarters[0].min() > allowed
    )


def growing_sizes(profile: Profile) -> Gains | None:
    """The lasting gains of the average reference, if that and the level grew to the end.

    Earlier versions of a growing buffer that are kept for a while make its bytes fall now and
    then. They are smaller, so the average rises as they go.
    """
    empty = (profile.low_counts[c.SET_UP_CELLS :] == 0).nonzero()[0]
    end = c.SET_UP_CELLS + int(empty[0]) if len(empty) else c.CELLS
    if end < (1 - c.TEARDOWN_SHARE) * c.CELLS or profile.low_counts[end:].any():
        return None
    lows = profile.low_bytes[:end]
    sizes = lows / profile.low_counts[:end].clip(min=1)
    # Random sizes lift the floor too, but by less than they fall.
    settled = sizes[c.SET_UP_CELLS :]
    if settled[-c.STAGE_CELLS :].min() - settled.min() <= deepest_fall(settled):
        return None
    # A version that is kept through the middle of the work lifts the level's floor early.
    for figures, late_share in ((sizes, c.SHORT_CALM_SHARE), (lows, 0)):
        early, late, last = floor_of(figures)[[c.SET_UP_CELLS, -c.CALM_CELLS, -c.STAGE_CELLS]]
        if last <= c.GROWN_FACTOR * early or last - late <= late_share * (last - early):
            return None
    return Gains.of_floor(sizes)


def peak_grows(profile: Profile) -> bool:
    """Whether it is mostly released each time, and its highs went on rising."""
    highs = profile.high_bytes
    peaks = np.maximum.accumulate(
        np.append(highs[: c.SET_UP_CELLS].clip(max=highs[c.SET_UP_CELLS]), highs[c.SET_UP_CELLS :])
    )
    if 3 * profile.low_bytes[-2 * c.SET_UP_CELLS :].min() >= peaks[-1]:
        return False
    # What only rose late has had no chance to be released.
    if 3 * profile.low_bytes[-1] >= peaks[-1] > 8 * deepest_fall(profile.low_bytes):
        return False
    gains = Gains(np.diff(peaks, prepend=0))
    if _has_settled(gains.amounts, profile.arrivals):
        return False
    late_stages, share = len(gains.stages(1 - c.LONG_CALM_SHARE)), gains.late_share()
    doubles = len(gains.stages()) >= c.SUSPECT_MIXED_STAGES and share >= c.LONG_CALM_SHARE
    doubles &= bool(profile.low_bytes[-c.CALM_CELLS :].min() < c.STRAGGLING_SHARE * peaks[-1])
    return doubles or late_stages >= (
        c.SUSPECT_MIXED_STAGES if share > c.STRAGGLING_SHARE else c.CREEPING_STAGES
    )


def _has_settled(gains: Floats, arrivals: Floats) -> bool:
    """Whether a peak's later buffers added next to nothing to it.

    Random sizes set most records among the first buffers, however late in the work those come.
    """
    late = gains[int(arrivals.cumsum().searchsorted((1 - c.LONG_CALM_SHARE) * arrivals.sum())) :]
    return bool(
        len(late) >= 2 * c.STAGE_CELLS
        and np.count_nonzero(late) < c.SUSPECT_STAGES
        and late.sum() <= c.STRAGGLING_SHARE * gains.sum()
    )


def start_of_final_rise(history: History) -> int:
    """Where a rise to new heights began that is too late for the cells to show, or 0."""
    levels = history.series.levels
    late = int(np.searchsorted(history.work, history.work[-1] - c.SET_UP_SHARE * history.span))
    before = levels[: max(late, 1)].astype(float)
    if levels[late:].max() <= before.max() + 2 * deepest_fall(before):
        return 0
    return late + int(np.argmax(levels[late:] > before.max()))
