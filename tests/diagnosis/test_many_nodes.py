"""Each node is judged by itself, and the findings add up over them."""

import json
from pathlib import Path

import pytest
from msgspec.structs import replace
from support.commands import MIB, gpuleak, report_of
from support.recorded import RECORDED
from support.synthetic import GIB, Job

from gpuleak.diagnosis.diagnose import diagnose
from gpuleak.trace.merging import merge_traces
from gpuleak.trace.reader import MANY_NODES, read_trace
from gpuleak.trace.writer import encode_trace, write_trace

SAMPLE = read_trace(RECORDED / "format-1.json")
"""Two processes leak 320 MiB."""


def on_own_hosts(traces):
    moved = (
        replace(trace, nodes=[replace(each, host=f"node{number}") for each in trace.nodes])
        for number, trace in enumerate(traces)
    )
    return merge_traces(moved, 1)


@pytest.mark.parametrize("flags", [(), ("--redact",), ("--device", "0", "--from", "0s")])
def test_leak_adds_up_over_many_nodes(flags):
    write_trace(on_own_hosts([SAMPLE] * MANY_NODES), Path("trace.json"))
    report = json.loads(gpuleak("report", "--format", "json", *flags).stdout)
    (finding,) = report["findings"]
    assert (finding["bytes"], finding["count"]) == (MANY_NODES * 320 * MIB, MANY_NODES * 40)
    assert len(finding["holder"]["processes"]) == len(report["devices"]) == MANY_NODES


def test_nodes_of_all_kinds_read_the_same_in_several_processes_as_in_one():
    paths = sorted(RECORDED.glob("[cp]*/*.json.gz"))
    assert len(paths) >= MANY_NODES
    write_trace(on_own_hosts(map(read_trace, paths)), Path("trace.json"))
    report = json.loads(gpuleak("report", "--format", "json").stdout)
    assert report == json.loads(json.dumps(report_of("trace.json")))


def test_wrong_calls_and_what_they_leave_add_up(tmp_path):
    job = Job(tmp_path)
    process = job.start()
    process.call("cuMemAlloc_v2", GIB, 8 * MIB)
    process.call("cuMemFree_v2", GIB + MIB, result=1)
    process.exit()
    (finding,) = diagnose(on_own_hosts([job.trace()] * 3)).failing
    assert finding.summary == (
        "3 calls to cuMemFree_v2 of an address inside a block, leaving 24 MiB of device memory"
    )
    hosts = [[e.host for e in each.processes] for each in (finding.holder, finding.owner)]
    assert hosts == [["node0", "node1", "node2"]] * 2


@pytest.mark.parametrize("command", ["report", "check"])
@pytest.mark.parametrize(
    ("fields", "cause"),
    [({"processes": []}, "refers to a process"), ({"host": 1}, "`$.nodes[13].host`")],
)
def test_one_damaged_node_among_many_gets_one_clear_line(command, fields, cause):
    trace = json.loads(encode_trace(on_own_hosts([SAMPLE] * MANY_NODES)))
    trace["nodes"][13] |= fields
    Path("bad.json").write_text(json.dumps(trace))
    done = gpuleak(command, "bad.json")
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert "bad.json is damaged" in done.stderr
    assert cause in done.stderr
