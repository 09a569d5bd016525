"""Attaching in the middle of the ring and of torch_share: live under --gpu, else recorded."""

import os
import sys
import time

import pytest
from support.commands import MIB, gpuleak, report_of, wait_for
from support.recorded import RECORDED, TESTS
from support.ring import TRANSPORTS, build_ring, mpi_environment, prefix_of, ring_command
from support.running import running, standin_environment

from gpuleak.system import procfs

pytestmark = pytest.mark.slow


def attach_to(command, environment, duration_s, wait=lambda job: None):
    with running(command, environment) as job:
        wait(job)
        done = gpuleak("attach", "--duration", duration_s, job.pid)
        assert (done.returncode, job.poll()) == (0, None), done.stderr
    print(done.stderr)
    return report_of("trace.json")


def assert_explains_the_window(report, kind, library):
    (finding,) = (each for each in report["findings"] if each["verdict"] in ("leak", "misuse"))
    assert (finding["kind"], finding["holder"]["library"]) == (kind, library)
    observed = report["growth"]["observed_bytes"]
    print(f"{finding['bytes'] / MIB:.0f} MiB, NVML {observed / MIB:.0f} MiB")
    assert (finding["bytes"], report["complete"]) == (pytest.approx(observed, rel=0.05), True)
    return finding


def assert_names_the_rings_leak(report, library):
    finding = assert_explains_the_window(report, "stranded-ipc-mapping", library)
    assert finding["owner"]["site"]["function"] == "exchange_halo"
    assert [each["rank"] for each in finding["holder"]["processes"]] == [0, 1]
    assert finding["remedies"][0]["tried"]
    assert "earlier-stranded-ipc-mapping" in [each["kind"] for each in report["findings"]]


@pytest.fixture
def ring(request, on_gpu, tmp_path):
    def attach(transport, sizes, rounds=240, duration_s=3):
        if not on_gpu:
            return report_of(RECORDED / f"{request.node.name}.json.gz")
        build_ring(tmp_path)
        command = ring_command(transport, arguments=f"{rounds} {sizes}")
        return attach_to(command, mpi_environment(prefix_of(transport)), duration_s)

    return attach


def test_attach_after_the_cache_has_levelled_off():
    """Open MPI 5 and one size. If the driver's addresses come round again, smcuda evicts."""
    report = report_of(RECORDED / "test_attach_after_the_cache_has_levelled_off.json.gz")
    assert report["growth"]["observed_bytes"] <= 4 * 64 * MIB
    assert [(each["kind"], each["verdict"]) for each in report["findings"]] == [
        ("earlier-stranded-ipc-mapping", "undecided"),
        ("stranded-ipc-mapping", "bounded"),
    ]


def test_ucx_with_random_sizes_is_a_leak_where_it_rose_throughout():
    assert_names_the_rings_leak(report_of(RECORDED / "attach-ucx-rising.json.gz"), "UCX")


def test_ucx_with_random_sizes_is_a_leak_where_it_stalled_too():
    """It grows in fits. NVML saw 2.9 GiB in these 7 s, little of it in the second half."""
    finding = report_of(RECORDED / "attach-ucx-stalled.json.gz")["findings"][0]
    assert (finding["kind"], finding["verdict"]) == ("stranded-ipc-mapping", "leak")


@pytest.mark.any_driver
def test_long_attach_to_ucx(ring):
    """The recorded run grows little in its second half, and one census ends before the other."""
    report = ring("ucx", "random", 900, 14)
    (finding,) = (each for each in report["findings"] if each["kind"] == "stranded-ipc-mapping")
    assert (finding["verdict"], finding["holder"]["library"]) == ("leak", "UCX")
    assert finding["owner"]["site"]["function"] == "exchange_halo"
    growth = report["growth"]
    assert abs(growth["unexplained_bytes"]) <= 16 * MIB < growth["observed_bytes"] / 50


@pytest.mark.any_driver
@pytest.mark.parametrize("case", ["openmpi4-random", "openmpi5-random", "ucx-fixed"])
def test_attach_to_ring(ring, case):
    transport, sizes = case.split("-")
    report = ring(transport, sizes)
    library = "UCX" if transport == "ucx" else "Open MPI"
    assert_names_the_rings_leak(report, library)


@pytest.mark.any_driver
def test_attach_to_torch_share(request, on_gpu):
    def until_both_work(job):
        maps = (f"/proc/{pid}/maps" for _ in range(10**6) for pid in procfs.family(job.pid)[1:])
        wait_for(lambda: "/dev/nvidia0" in procfs.read_text(next(maps)), 60)
        time.sleep(2)

    if on_gpu:
        script = 'echo started; exec "$@"'
        share = [sys.executable, TESTS / "programs/workloads/torch_share.py", "consumer-keeps", 80]
        report = attach_to(["sh", "-c", script, "sh", *share], os.environ, 4, until_both_work)
    else:
        report = report_of(RECORDED / f"{request.node.name}.json.gz")
    finding = assert_explains_the_window(report, "export-still-mapped", "PyTorch")
    assert finding["holder"]["site"]["function"] == "consume"


@pytest.mark.skipif(TRANSPORTS["openmpi5"][0] not in os.environ, reason="no Open MPI named")
def test_attach_to_the_real_mpirun_on_the_standin(tmp_path):
    build_ring(tmp_path, simulated=True)
    environment = standin_environment(mpi_environment(prefix_of("openmpi5")))
    # Long enough, also on a busy machine, that the buffers in flight are well under 5% of it.
    report = attach_to(ring_command("openmpi5", arguments="420 random 32"), environment, 6)
    finding = assert_explains_the_window(report, "stranded-ipc-mapping", "Open MPI")
    assert finding["holder"]["through"] == "MPI_Waitall"
