"""None of the job's terms of the growth line can rise to the end beneath "NO LEAK"."""

import pytest
from msgspec.structs import replace
from support.histories import UUID
from support.synthetic import GIB, MIB, Job

from gpuleak.diagnosis.diagnose import diagnose
from gpuleak.diagnosis.gate.policy import Policy, evaluate
from gpuleak.reports.presentation import present
from gpuleak.sampler.node_log import Finished, Gpu, Inventory, NodeLogWriter, Reading


def diagnosis_of(folder, step, charged_to="job", hosts=("node",)):
    """`step(job, process, number)` makes a round's calls, and returns how much the device grew."""
    job = Job(folder, counts_work=True)
    process, log = job.start(), NodeLogWriter(job.folder.node_log)
    log.write(Inventory("0", [Gpu(UUID, "Generated", 80 * GIB)]))
    process.call("cuDevicePrimaryCtxRetain", 1)
    process.call("cuMemAlloc_v2", GIB, 2 * MIB)
    grown = 0
    for number in range(61):
        job.wait(0.01)
        charges = {
            "job": {process.pid: GIB + grown},
            "neighbour": {process.pid: GIB, 1: GIB + grown},
            "no one": {process.pid: GIB},
            "unknown pids": {1: GIB + grown},
        }[charged_to]
        used = 2 * GIB + grown
        log.write(Reading(UUID, job.now_ns, job.now_ns + 1, used, charges, True))
        job.wait(0.001)
        process.launch_count += 20
        process.call("cuEventCreate", 5)
        process.call("cuEventDestroy_v2", 5)
        grown += step(job, process, number) if number < 60 else 0
    for each in job.processes:
        each.exit()
    log.write(Finished(job.now_ns))
    trace = job.trace()
    return diagnose(replace(trace, nodes=[replace(trace.nodes[0], host=each) for each in hosts]))


def found(diagnosis):
    return [(each.kind, each.verdict) for each in diagnosis.findings]


@pytest.mark.parametrize(
    ("charged_to", "expected"),
    [
        ("job", [("unexplained-growth", "leak")]),
        ("unknown pids", [("unexplained-growth", "undecided")]),
        ("no one", [("unexplained-growth", "undecided")]),
        ("neighbour", []),
    ],
)
def test_unexplained_growth_is_a_leak_only_if_it_is_the_jobs(tmp_path, charged_to, expected):
    assert found(diagnosis_of(tmp_path, lambda *_: 16 * MIB, charged_to)) == expected


@pytest.mark.parametrize(
    ("rounds", "status"), [(range(0, 60, 12), 3), (range(52, 60), 3), ([5], 0)]
)
def test_few_or_late_unexplained_steps_do_not_pass(tmp_path, rounds, status):
    diagnosis = diagnosis_of(tmp_path, lambda _, __, number: 512 * MIB * (number in rounds))
    assert evaluate(diagnosis).exit_status == status


def test_unexplained_growth_adds_up_over_nodes(tmp_path):
    diagnosis = diagnosis_of(tmp_path, lambda *_: 16 * MIB, hosts="ab")
    (finding,) = diagnosis.findings
    assert (finding.summary, finding.share_of_growth) == ("1.9 GiB of unexplained growth", 1)
    assert [each.host for each in finding.holder.processes] == ["a", "b"]
    rates = [each.rate_bytes_per_s for each in diagnosis.devices]
    assert rates == [pytest.approx(finding.rate_bytes_per_s / 2)] * 2


def test_overhead_that_keeps_growing_is_a_leak(tmp_path):
    def raise_limit(_, process, __):
        process.call("cuCtxSetLimit")
        return 32 * MIB

    assert found(diagnosis_of(tmp_path, raise_limit)) == [("overhead-growth", "leak")]


def test_dip_while_a_module_loads_is_not_memory_given_back(tmp_path):
    def load_module(_, process, number):
        if number == 5:
            process.call("cuModuleLoadData", 7)
        return {5: -400 * MIB, 6: 490 * MIB}.get(number, 0)

    growth = diagnosis_of(tmp_path, load_module).growth
    assert (growth.observed_bytes, growth.unexplained_bytes) == (90 * MIB, 0)


def test_growth_line_does_not_add_a_cache_to_the_leak(tmp_path):
    def allocate(_, process, number):
        process.call("cuMemAlloc_v2", (number + 2) * GIB, 2 * MIB, at="leak")
        if number < 8:
            process.call("cuMemAlloc_v2", (number + 100) * GIB, 32 * MIB, at="cache")
        return (2 + 32 * (number < 8)) * MIB

    assert present(diagnosis_of(tmp_path, allocate)).growth == (
        "376 MiB = 120 MiB findings + 256 MiB bounded + 0 B unexplained"
    )


def test_one_buffer_from_each_of_many_lines_is_a_leak(tmp_path):
    def allocate(_, process, number):
        process.call("cuMemAlloc_v2", (number + 2) * GIB, 32 * MIB, at=f"test_{number}")
        return 32 * MIB

    (finding,) = diagnosis_of(tmp_path, allocate).findings
    assert (finding.verdict, finding.summary) == (
        "leak",
        "1.9 GiB in 61 live allocations, from many lines",
    )


def test_one_buffer_in_each_of_ever_more_processes_is_a_leak(tmp_path):
    def start_worker(job, _, __):
        job.start().call("cuMemAlloc_v2", GIB, 32 * MIB)
        return 32 * MIB

    assert found(diagnosis_of(tmp_path, start_worker)) == [("other-allocations-growth", "leak")]


@pytest.mark.parametrize(("charged_to", "statuses"), [("job", [1, 0]), ("neighbour", [0, 0])])
def test_growth_budget_needs_no_verdict_and_counts_only_the_job(tmp_path, charged_to, statuses):
    diagnosis = diagnosis_of(tmp_path, lambda _, __, number: GIB * (number == 5), charged_to)
    assert diagnosis.verdict == "clean"
    limits = (GIB - 1, GIB)
    assert [evaluate(diagnosis, Policy(max_growth=each)).exit_status for each in limits] == statuses
