"""The Perfetto export, read back by Perfetto's own trace processor."""

import copy
import json
from pathlib import Path

import pytest
from support.browser import needs_chromium
from support.commands import gpuleak, report_of
from support.recorded import RECORDED, edited_sample, hostile_sample
from support.trace_processor import trace_processor

pytestmark = needs_chromium
FAULTS = "select name from stats where severity != 'info' and value > 0"
SLICES = """
    select process.name as process, slice.name as slice,
        extract_arg(slice.arg_set_id, 'args.id') as finding, depth, ts, dur
    from slice join thread_track on track_id = thread_track.id
    join thread using (utid) join process using (upid) where dur > 0 order by tid"""
INSTANTS = "select name, ts from slice where dur = 0 order by ts"
COUNTERS = """
    select process.name as process, track.name as track, ts, value
    from counter join process_counter_track track on track_id = track.id
    join process using (upid) order by ts"""


@pytest.fixture(scope="module")
def processor():
    with trace_processor() as started:
        yield started


def real_trace():
    return RECORDED / "openmpi4-random.json.gz"


def two_nodes():
    def add_node(trace):
        trace["nodes"].append(copy.deepcopy(trace["nodes"][0]))
        trace["nodes"][1].update(host="nœud-🚀", boot_id="another")
        trace["nodes"][1]["devices"][0]["uuid"] = "GPU-other"

    return edited_sample(add_node)


def nanoseconds(seconds):
    return pytest.approx(seconds * 1e9, abs=500)


def as_name(text):
    """Perfetto 52 does not undo the JSON escapes in a name."""
    return json.dumps(text, ensure_ascii=False)[1:-1]


def expected_counters(report, suffix):
    kinds = {each["id"]: each["kind"] for each in report["findings"]}
    for device in report["devices"]:
        times, used, held = list(zip(*device["timeline"], strict=True))[:3]
        tracks = {"NVML used": used, "Held open": held}
        tracks |= {f"{kinds[key]} {key}": each for key, each in device["bytes_by_finding"].items()}
        for name, sizes in tracks.items():
            key = as_name(f"{device['host']} {device['uuid']}{suffix}"), f"{name} bytes"
            yield key, list(zip(map(nanoseconds, times), sizes, strict=True))


@pytest.mark.parametrize(
    ("sample", "counts"), [(real_trace, (1, 3)), (hostile_sample, (2, 3)), (two_nodes, (1, 6))]
)
def test_export_loads_with_the_values_of_the_json_report(processor, sample, counts):
    path = sample()
    report = report_of(path)
    assert gpuleak("report", path, "--format", "perfetto", "-o", "export.json").returncode == 0
    processor.load(Path("export.json").read_bytes())
    assert processor.query(FAULTS) == []

    suffix = " (simulated)" if report["simulated"] else ""
    rows = [(f"{each['verdict']}: {each['summary']}", each["id"]) for each in report["findings"]]
    rows += [(as_name(f"not seen: {gap}"), None) for gap in report["gaps"]]
    span = 0, nanoseconds(report["duration_s"])
    assert processor.query(SLICES) == [(f"Findings{suffix}", *row, 0, *span) for row in rows]

    counters = {}
    for process, track, *point in processor.query(COUNTERS):
        counters.setdefault((process, track), []).append(tuple(point))
    assert counters == dict(expected_counters(report, suffix))
    assert (len(rows), len(counters)) == counts


def test_export_has_the_verdict_and_the_moment_at_which_memory_ran_out(processor):
    path = RECORDED / "openmpi4-out-of-memory.json.gz"
    processor.load(gpuleak("report", path, "--format", "perfetto").stdout.encode())
    (verdict, _), (failure, time_ns) = processor.query(INSTANTS)
    assert verdict.startswith("LEAK: ")
    assert failure.startswith("out of memory: rank 0  exchange_halo  mpi_ring.c:30")
    assert time_ns == pytest.approx(report_of(path)["failed_allocations"][0]["time_s"] * 1e9, 0.01)


def test_faulty_export_would_be_noticed(processor):
    without_time = {"ph": "X", "name": "slice", "pid": 1, "tid": 1, "dur": 1}
    processor.load(json.dumps({"traceEvents": [without_time]}).encode())
    assert processor.query(FAULTS) != []


def test_export_steers_no_terminal():
    host = "é\x1b\x7f\x9b\u202e"
    path = edited_sample(lambda trace: trace["nodes"][0].update(host=host))
    text = gpuleak("report", path, "--format", "perfetto", encoding="utf-8").stdout
    assert text.rstrip().isprintable()
    assert any(host in each["args"].get("name", "") for each in json.loads(text)["traceEvents"])
