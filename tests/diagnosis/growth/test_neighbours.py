"""Readings from between two lists of a device's processes."""

import numpy as np
import pytest
from support.cases import assert_passes

from gpuleak.diagnosis.growth.neighbours import without_unlisted_neighbours
from gpuleak.trace.model import Sample
from gpuleak.trace.reader import read_trace


@pytest.mark.parametrize(
    ("figures", "kept"),
    [
        ([(800, 0), (810, 0), (1330, 0), (810, 520)], [800, 810, 810]),
        ([(800, 0), (810, 0), (1330, 0), (0, 520)], [800, 810, 0]),
        ([(800, 0), (900, 0), (1000, 0), (1100, 520)], [800, 900, 1000, 1100]),
        ([(800, 0), (900, 0), (1000, 0), (0, 0)], [800, 900, 1000, 0]),
        ([(800, 0), *[(1330, 0)] * 3, (800, 520)], [800, 1330, 800]),
    ],
    ids=["while-it-runs", "at-its-end", "it-grew-itself", "no-one-came", "long-before"],
)
def test_what_a_neighbour_took_is_not_the_jobs(figures, kept):
    samples = [Sample(at, sum(each), *each, 0, True) for at, each in enumerate(figures)]
    times_ns = np.arange(len(figures)) * 600_000_000
    assert [each.job_bytes for each in without_unlisted_neighbours(samples, times_ns)] == kept


def test_neighbour_that_comes_as_the_job_ends_is_listed(case):
    traced = case("hidden_growth", "late-neighbour")
    assert_passes(traced)
    assert read_trace(traced.path).nodes[0].devices[0].samples[-1].others_bytes >= 256 << 20
