"""What the ages of references show: a cache gives up its old entries, and a leak keeps them."""

import numpy as np

from gpuleak.diagnosis.judge import constants as c
from gpuleak.diagnosis.judge.evidence import Ages, Profile
from gpuleak.diagnosis.judge.gains import Gains


def old_survivors(ages: Ages) -> Gains:
    """The references that outlived every one released during the work, by cell of birth."""
    is_released = np.isfinite(ages.deaths)
    longest_life = (ages.deaths - ages.births)[is_released].max(initial=0)
    is_kept = ~is_released & (ages.births >= 0)
    born = np.bincount(ages.births[is_kept].astype(int), ages.counts[is_kept], c.CELLS)
    return Gains.older_than(born.astype(float), longest_life)


def gives_up_old(profile: Profile) -> bool:
    """Whether old references are released about as readily as young ones, or more so."""
    if (ages := profile.ages) is None or (old := ages.old_releases) < c.SUSPECT_STAGES:
        return False
    lives = np.minimum(ages.deaths, c.CELLS) - ages.births
    old_rate = old / (np.maximum(lives - c.YOUNG_CELLS, 0) * ages.counts).sum()
    young = ages.counts[np.isfinite(ages.deaths)].sum() - old
    young_exposure = (np.minimum(lives, c.YOUNG_CELLS) * ages.counts).sum()
    brief = max(profile.arrivals.sum() - ages.counts[ages.births >= 0].sum(), 0)
    # Many buffers in flight may hide a cache on their path, so it is also tried without them.
    return bool(
        old_rate > c.OLD_RELEASE_RATIO * (young + brief) / (young_exposure + brief)
        or (brief > old and old_rate > 2 * c.OLD_RELEASE_RATIO * young / young_exposure)
    )


def has_turned_over(ages: Ages) -> bool:
    """Whether what it held half way through has gone, but for its set-up."""
    is_held = (ages.births < c.CELLS / 2) & (ages.deaths > c.CELLS / 2)
    is_left = is_held & ~np.isfinite(ages.deaths) & (ages.births > c.SET_UP_CELLS)
    return bool(ages.counts[is_left].sum() < c.STRAGGLING_SHARE * ages.counts[is_held].sum())
