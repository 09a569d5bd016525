"""How the cells between two moments of a thinned timeline are filled."""

import numpy as np
from support.commands import MIB

from gpuleak.diagnosis.judge.evidence import History, make_profile
from gpuleak.diagnosis.series import Series


def profile_of(counts, lows):
    """Evenly spaced moments with 100 arrivals each, of blocks of 1 MiB."""
    counts, lows, moments = np.array(counts), np.array(lows), np.arange(len(counts))
    series = Series(counts, counts * MIB, lows, lows * MIB, counts * MIB, 100 * moments + 1)
    return make_profile(History(100.0 * moments, moments, series, 100.0 * moments[-1]))


def test_bytes_rise_in_as_many_steps_as_there_are_blocks():
    profile = profile_of([4, 4, 4, 4, 4], [0, 0, 0, 0, 2])
    assert set(profile.low_bytes[1:72]) == {0, MIB}


def test_each_dip_shows_at_its_whole_depth():
    lows = [0, *[8, 0] * 12]
    counts = profile_of([8] * len(lows), lows).low_counts
    assert counts.reshape(12, 8).min(axis=1).tolist() == [0] * 12
