"""Holdings' totals at each moment."""

import pytest

from gpuleak.diagnosis.series import Series, pack, sum_series
from gpuleak.trace.model import Holding, Level, Peak, Site


def holding(*levels, state="private", peaks=()):
    levels, peaks = [Level(*each) for each in levels], [Peak(*each) for each in peaks]
    return pack(Holding("device-memory", state, "device", True, Site(0, 0), levels, peaks=peaks))


def test_levels_and_dips_add_up_and_only_the_largest_peak_counts():
    first = holding((1, 2, 20, 0, 0, 2), (3, 1, 10, 0, 0, 4), peaks=[(3, 50)])
    second = holding((0, 1, 5, 0, 0, 1), (3, 3, 15, 1, 5, 3), peaks=[(2, 99), (3, 25)])
    assert [each.tolist() for each in sum_series([first, holding(), second], 5)] == list(
        Series(
            counts=[1, 3, 3, 4, 4],
            size_bytes=[5, 25, 25, 25, 25],
            low_counts=[0, 1, 3, 1, 4],
            low_bytes=[0, 5, 25, 5, 25],
            high_bytes=[5, 25, 25, 65, 25],
            entered=[1, 3, 3, 7, 7],
        )
    )


def test_what_was_reclaimed_does_not_arrive_again():
    series = sum_series([holding((1, 2, 20, 0, 0, 2), state="reclaimed")], 2)
    assert (series.counts[1], series.low_counts[1], series.entered[1]) == (2, 2, 0)


@pytest.mark.parametrize("moment", [-1, 5])
def test_level_outside_the_timeline_is_refused(moment):
    with pytest.raises(IndexError):
        sum_series([holding((moment, 1, 1, 0, 0, 1))], 5)
