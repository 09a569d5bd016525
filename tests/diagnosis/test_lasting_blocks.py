"""A leak's figures leave out what its own call path has in flight."""

import pytest
from support.synthetic import GIB, MIB, Job

from gpuleak.diagnosis.diagnose import diagnose


def leak_of(job):
    (finding,) = diagnose(job.trace()).failing
    return finding


@pytest.mark.parametrize("steps", [30, 200])
@pytest.mark.parametrize("ending", ["after a step", "within a step", "in a teardown"])
def test_layers_that_share_a_stack_with_a_kept_output(tmp_path, steps, ending):
    job = Job(tmp_path, counts_work=True)
    process = job.start()
    layers = [(1000 + number) * GIB for number in range(6)]

    def allocate(addresses, size):
        for address in addresses:
            process.call("cuMemAlloc_v2", address, size, at="layer")
            process.launch_count += 10

    def free(addresses):
        for address in addresses:
            process.call("cuMemFree_v2", address)

    for step in range(1, steps + 1):
        allocate(layers, 512 * MIB)
        allocate([step * GIB], 2 * MIB)
        free(layers)
        job.wait(0.01)
    allocate(layers * (ending == "within a step"), 512 * MIB)
    free(step * GIB for step in range(1, steps + 1) if ending == "in a teardown")
    process.exit()
    finding = leak_of(job)
    # What the last two steps made has had no time to show whether it lasts.
    assert finding.count == pytest.approx(steps, abs=2)
    assert finding.size_bytes == pytest.approx(2 * MIB * steps, abs=4 * MIB)
    assert finding.rate_bytes_per_s == pytest.approx(200 * MIB, rel=0.1)


def test_buffer_that_is_replaced_by_a_larger_one_counts_once(tmp_path):
    job = Job(tmp_path, counts_work=True)
    process = job.start()
    for step in range(1, 101):
        process.call("cuMemAlloc_v2", step * GIB, step * 2 * MIB)
        process.launch_count += 10
        if step > 1:
            process.call("cuMemFree_v2", (step - 1) * GIB)
        job.wait(0.01)
    process.exit()
    finding = leak_of(job)
    assert (finding.count, finding.size_bytes) == (1, pytest.approx(200 * MIB, rel=0.03))


def test_leak_that_has_just_begun_counts_in_full(tmp_path):
    job = Job(tmp_path, counts_work=True)
    process = job.start()
    for step in range(1, 6001):
        process.call("cuMemAlloc_v2", step * GIB, 2 * MIB)
        process.launch_count += 10
        if step <= 5900:
            process.call("cuMemFree_v2", step * GIB)
        job.wait(1)
    process.exit()
    finding = leak_of(job)
    assert (finding.count, finding.size_bytes) == (100, 200 * MIB)


def test_leak_of_a_marked_loop_keeps_its_size_though_later_work_releases_it(tmp_path):
    job = Job(tmp_path, counts_work=True)
    process = job.start()
    for step in range(1, 161):
        if step <= 60:
            process.mark()
        process.call("cuMemAlloc_v2", step * GIB, 2 * MIB)
        process.launch_count += 10
        for earlier in range(1, 81) if step == 80 else [step] * (step > 80):
            process.call("cuMemFree_v2", earlier * GIB)
        job.wait(0.01)
    process.exit()
    assert leak_of(job).size_bytes == 160 * MIB
