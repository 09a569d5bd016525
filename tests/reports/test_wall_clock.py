"""Wall-clock times, which line a report up with the job's logs."""

import pytest
from support.recorded import edited_sample

from gpuleak import GpuleakError
from gpuleak.diagnosis.diagnose import diagnose
from gpuleak.diagnosis.selection import Selection
from gpuleak.reports.presentation import present
from gpuleak.trace.reader import read_trace

MIDNIGHT_S = 1_772_323_200
"""2026-03-01 00:00 UTC."""


def sample(*starts_s, seconds=60):
    """The sample trace, stretched to that length, on a node for each start."""

    def edit(trace):
        (node,) = trace["nodes"]
        last = node["moments_ns"][-1]
        node["moments_ns"] = [each * seconds * 10**9 // last for each in node["moments_ns"]]
        trace["nodes"] = [{**node, "host": str(e), "start_unix_ns": e * 10**9} for e in starts_s]

    return read_trace(edited_sample(edit))


@pytest.mark.parametrize(
    ("starts_s", "text"),
    [
        ([MIDNIGHT_S + 5], "2026-03-01 00:00:05 to 00:01:05 UTC"),
        ([MIDNIGHT_S, MIDNIGHT_S - 30], "2026-02-28 23:59:30 to 2026-03-01 00:01:00 UTC"),
        ([0], None),
        ([-5], None),
    ],
)
def test_report_says_from_when_to_when_the_nodes_ran(starts_s, text):
    assert dict(present(diagnose(sample(*starts_s))).notes).get("When") == text


@pytest.mark.parametrize(
    "date", ["2026-03-01T00:00:20", "2026-03-01 00:00:20 UTC", "2026-03-01T02:00:20+02:00"]
)
def test_date_selects_the_same_instant_on_each_node(date):
    nodes = sample(MIDNIGHT_S, MIDNIGHT_S + 15).nodes
    assert [Selection(date).window_ns(node)[0] for node in nodes] == [20 * 10**9, 5 * 10**9]


@pytest.mark.parametrize(
    ("date", "phrase"),
    [("2026-03-02", "began at 2026-03-01 00:00:00 UTC"), ("2026-13-01", "is not a date")],
)
def test_date_that_selects_nothing_is_refused(date, phrase):
    with pytest.raises(GpuleakError, match=phrase):
        diagnose(sample(MIDNIGHT_S), Selection(date))
