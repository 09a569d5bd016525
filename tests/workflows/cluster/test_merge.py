"""What `merge` does with traces that are not simply the nodes of one job."""

from pathlib import Path

import pytest
from msgspec.structs import replace
from support.commands import MIB
from support.recorded import RECORDED

from gpuleak import GpuleakError, load
from gpuleak.trace.reader import read_trace
from gpuleak.trace.redaction import redact
from gpuleak.trace.writer import write_trace
from gpuleak.workflows.cluster.merge import merge_files

SAMPLE = read_trace(RECORDED / "format-1.json")
"""Two processes leak 320 MiB."""


def attach(host, start_s=0, pid_offset=0, command="./app", job=""):
    (node,) = SAMPLE.nodes
    processes = [replace(each, pid=each.pid + pid_offset) for each in node.processes]
    node = replace(
        node, host=host, boot_id=host, start_unix_ns=start_s * 10**9, processes=processes
    )
    return replace(SAMPLE, nodes=[node], command=command.split(), attached=True, job=job)


def merged(*traces):
    """The diagnosis, and the warnings."""
    paths, said = [Path(f"{number}.json") for number in range(len(traces))], []
    for trace, path in zip(traces, paths, strict=True):
        write_trace(trace, path)
    merge_files(paths, Path("merged.json"), said.append)
    return load("merged.json"), [each for each in said if "gpuleak diff" in each]


def totals_mib(diagnosis):
    return diagnosis.findings[0].size_bytes / MIB, diagnosis.growth.observed_bytes / MIB


@pytest.mark.parametrize("redacted_count", [0, 1, 2])
def test_two_attaches_to_one_process_are_refused(redacted_count):
    traces = [attach("a"), attach("a", 60)]
    traces[:redacted_count] = map(redact, traces[:redacted_count])
    with pytest.raises(GpuleakError, match=r"0\.json and 1\.json both recorded pid 9193.*diff"):
        merged(*traces)
    assert not Path("merged.json").exists()


@pytest.mark.parametrize(
    "traces",
    [
        (attach("a", command="run --node-rank 0"), attach("b", command="run --node-rank=1")),
        (redact(attach("a")), redact(attach("b", 1, 100))),
        (attach("a", job="1"), attach("a", 60, 100, "./other", "1")),
        (attach("a"), attach("b"), attach("a")),
    ],
    ids=["equal-pids", "redacted", "tasks-in-turn", "with-a-copy"],
)
def test_nodes_of_one_job_are_added_up_without_a_word(traces):
    diagnosis, warnings = merged(*traces)
    assert (diagnosis.process_count, totals_mib(diagnosis)) == (4, (640, 640))
    assert (diagnosis.gaps, warnings) == ((), [])


def test_gpu_that_two_traces_measured_grows_once():
    diagnosis, _ = merged(attach("a"), attach("a", 1, 100))
    assert totals_mib(diagnosis) == (640, 320)
    assert ["measured one GPU" in each for each in diagnosis.gaps] == [True]


def test_different_commands_merge_with_a_warning():
    diagnosis, (warning,) = merged(attach("a"), attach("b", command="./other"))
    assert warning.startswith("0.json and 1.json are of different commands")
    assert diagnosis.process_count == 4
