"""Traces with a work clock, from a real GPU unless their names say otherwise."""

import pytest
from msgspec.structs import replace
from support.recorded import RECORDED

from gpuleak.diagnosis.diagnose import diagnose
from gpuleak.trace.reader import decode_trace, read_trace
from gpuleak.trace.thinning import thinned
from gpuleak.trace.writer import encode_trace

LEAKS = {
    "ucx-random": "stranded-ipc-mapping",
    "openmpi5-random": "stranded-ipc-mapping",
    "simulated-ring-that-evicts-old-mappings": "stranded-ipc-mapping",
    "producer-dies": "dead-owner-ipc-mapping",
    "counter-misses-zero": "export-never-freed",
    "growing-list-default": "allocation-pile-up",
}


@pytest.mark.parametrize("node_count", [1, 512])
@pytest.mark.parametrize("path", sorted(RECORDED.glob("counted/*")), ids=lambda path: path.name)
def test_verdict_is_the_programs_truth_also_when_thinned(path, node_count):
    trace = read_trace(path)
    trace = decode_trace(encode_trace(replace(trace, nodes=[thinned(trace.nodes[0], node_count)])))
    diagnosis, kind = diagnose(trace), LEAKS.get(path.name.removesuffix(".json.gz"))
    assert diagnosis.launch_count is not None
    assert [each.kind for each in diagnosis.failing] == ([kind] if kind else [])
    assert diagnosis.verdict == ("leak" if kind else "clean")


def test_events_that_teardown_makes_are_no_work():
    (leak,) = diagnose(read_trace(RECORDED / "test_pinned_copies.json.gz")).failing
    assert "until the work ended" in leak.reason


@pytest.mark.parametrize("objects", ["streams", "events"])
def test_librarys_objects_are_set_up_although_a_moment_fell_between_them(objects):
    """Simulated rings without a leak. The moment that has the last few has 1,740 copies too."""
    trace = read_trace(RECORDED / f"simulated/{objects}-then-copies.json.gz")
    assert diagnose(trace).verdict == "clean"


def test_leak_whose_old_mappings_were_evicted_by_chance_does_not_pass_and_is_not_called_late():
    """A simulated ring that leaks from its second round on. The first was copied in fragments."""
    trace = read_trace(RECORDED / "simulated/ring-after-a-copied-message.json.gz")
    finding = diagnose(trace).findings[0]
    assert (finding.kind, finding.verdict != "bounded") == ("stranded-ipc-mapping", True)
    assert "last part" not in finding.reason


def test_random_sizes_in_one_ranks_cache_are_not_ever_larger():
    trace = read_trace(RECORDED / "simulated/ring-of-random-sizes.json.gz")
    findings = diagnose(trace).findings
    (finding,) = (each for each in findings if each.kind == "stranded-ipc-mapping")
    assert [each.rank for each in finding.holder.processes] == [0, 1]
