"""Days of work, with few calls: when a leak began, and how fast it has grown since."""

import re

import pytest
from support.sharing import LEAKED_BYTES, SharingNode
from support.synthetic import GIB

from gpuleak.diagnosis.diagnose import diagnose
from gpuleak.workflows.reducing.reducer import Reducer

pytestmark = pytest.mark.no_cover
_DAY_S, _HOUR_S = 86400, 3600
_LEAK_BYTES_PER_S = GIB / _DAY_S


def growing_in(reducer, ring):
    reducer.reduce(ring.job.now_ns)
    # As a real run's readings have it done every few minutes.
    reducer.ledger.timeline._thin()
    return [e for e in diagnose(reducer.trace_so_far()).findings if e.verdict != "bounded"]


def began_s(finding):
    figures = re.search(r"began about (?:(\d+) d )?(?:(\d+) h )?(\d+) min", finding.reason).groups()
    days, hours, minutes = (int(each or 0) for each in figures)
    assert finding.began_s == pytest.approx(days * _DAY_S + hours * _HOUR_S + minutes * 60, abs=30)
    return finding.began_s


@pytest.mark.parametrize("leak_at", ["exchange", "retry"])
def test_leak_that_starts_on_day_six_is_named_within_the_hour(tmp_path, leak_at):
    ring = SharingNode(tmp_path, ranks=2, leak_at=leak_at)
    reducer = Reducer.start(ring.job.folder, ring.job.run)
    ring.work(5 * _DAY_S, 0.2, reading_s=1800)
    assert not growing_in(reducer, ring)
    for hours, verdict in ((0.5, "undecided"), (0.75, "leak"), (2, "leak")):
        ring.work(hours * _HOUR_S, 1, _LEAK_BYTES_PER_S, reading_s=60)
        (finding,) = growing_in(reducer, ring)
        assert (finding.kind, finding.verdict) == ("stranded-ipc-mapping", verdict)
        assert began_s(finding) == pytest.approx(5 * _DAY_S, abs=_HOUR_S / 4)
    # Among the churn's own mappings, so small a gain in bytes cannot be measured yet.
    rate = pytest.approx(_LEAK_BYTES_PER_S, rel=0.1) if leak_at == "retry" else None
    assert finding.rate_bytes_per_s == rate


@pytest.mark.parametrize("healthy_days", [0, 3])
def test_rate_of_a_slow_leak_leaves_out_the_cache_and_the_healthy_days(tmp_path, healthy_days):
    ring = SharingNode(tmp_path, ranks=2)
    for day in range(7):
        ring.work(_DAY_S, 0.2, _LEAK_BYTES_PER_S * (day >= healthy_days), reading_s=1800)
    (finding,) = growing_in(Reducer.start(ring.job.folder, ring.job.run), ring)
    assert finding.verdict == "leak"
    assert finding.rate_bytes_per_s == pytest.approx(_LEAK_BYTES_PER_S, rel=0.05)
    assert began_s(finding) == pytest.approx(healthy_days * _DAY_S, abs=2 * _HOUR_S)


@pytest.mark.parametrize("leak_at", ["exchange", "retry"])
def test_ranks_that_leak_in_turn_on_day_six_are_found_within_the_hour(tmp_path, leak_at):
    ring = SharingNode(tmp_path, cache=8, leak_at=leak_at, in_step=False)
    reducer = Reducer.start(ring.job.folder, ring.job.run)
    ring.work(5 * _DAY_S, 0.2, reading_s=7200)
    ring.work(_HOUR_S, 4, _LEAK_BYTES_PER_S, reading_s=60)
    (finding,) = growing_in(reducer, ring)
    assert (finding.verdict, len(finding.holder.processes)) == ("leak", 8)


@pytest.mark.parametrize("leak_at", ["exchange", "retry"])
@pytest.mark.parametrize(("each", "allowed"), [(1, set()), (2, {"undecided"})])
def test_buffer_or_two_more_in_each_rank_may_be_a_new_phase(tmp_path, leak_at, each, allowed):
    ring = SharingNode(tmp_path, cache=8, leak_at=leak_at, in_step=False)
    reducer = Reducer.start(ring.job.folder, ring.job.run)
    ring.work(5 * _DAY_S, 0.2, reading_s=7200)
    ring.work(_HOUR_S, 4, 8 * each * LEAKED_BYTES / _HOUR_S, reading_s=60)
    assert ring.leaked_bytes == 8 * each * LEAKED_BYTES
    assert {e.verdict for e in growing_in(reducer, ring)} <= allowed
