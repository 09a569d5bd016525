"""What thinning keeps of a timeline."""

import pytest
from msgspec.structs import replace
from support.synthetic import GIB, MIB, Job

from gpuleak.diagnosis.diagnose import diagnose
from gpuleak.trace.thinning import thinned
from gpuleak.workflows.reducing.reducer import Reducer


def thinned_node(job):
    job.write()
    reducer = Reducer.start(job.folder, job.run)
    reducer.reduce(None)
    reducer.ledger.timeline._thin()
    (node,) = reducer.finish(job.run).nodes
    return node


@pytest.mark.parametrize(
    ("slices", "node_count", "fewest"), [(256, 1, 32), (24, 1, 32), (256, 512, 12)]
)
def test_brief_process_beside_a_busy_one_keeps_enough_moments(
    tmp_path, monkeypatch, slices, node_count, fewest
):
    monkeypatch.setattr("gpuleak.ledger.timeline._SLICES", slices)
    job = Job(tmp_path, counts_work=True)
    for count, pause_s in ((40, 0), (1900, 0.1)):
        process = job.start()
        for number in range(1, count + 1):
            process.call("cuMemAlloc_v2", number * GIB, 2 * MIB)
            job.wait(pause_s)
        process.exit()
    node = thinned(thinned_node(job), node_count)
    (brief,) = (each for each in node.holdings if each.peak_count == 40)
    assert (len(brief.levels) >= fewest, len(node.moments_ns) < 600) == (True, True)


@pytest.mark.parametrize("node_count", [1, 128, 512])
def test_growing_buffer_of_each_brief_process_is_a_leak_on_many_nodes(tmp_path, node_count):
    job = Job(tmp_path, counts_work=True)
    for name in range(16):
        process = job.start()
        for number in range(1, 61):
            process.call("cuMemAlloc_v2", number * GIB, 2 * number * MIB, at=f"append_{name}")
            if number > 1:
                process.call("cuMemFree_v2", (number - 1) * GIB)
            process.launch_count += 50
            job.wait(0.01)
        process.exit()
    trace = job.trace()
    findings = diagnose(replace(trace, nodes=[thinned(trace.nodes[0], node_count)])).findings
    assert len([each for each in findings if each.verdict != "bounded"]) == 16


def test_each_large_pile_keeps_its_top(tmp_path):
    job = Job(tmp_path, counts_work=True)
    process = job.start()
    for size_mib in range(2, 22, 2):
        for number in range(1, 51):
            process.call("cuMemAlloc_v2", number * GIB, size_mib * MIB, at=f"pile_{size_mib}")
        for number in range(1, 51):
            process.call("cuMemFree_v2", number * GIB)
    process.exit()
    node = thinned_node(job)
    assert len(node.moments_ns) < 600
    assert [max(level.count for level in each.levels) for each in node.holdings] == [50] * 10
