"""Reclaiming from the real Open MPI 4, Open MPI 5 and UCX."""

import os
import re
import shutil
import statistics
import subprocess
import time
from pathlib import Path

import pytest
from support.commands import GPULEAK, MIB, gpuleak, report_of
from support.programs import SOURCES
from support.puppet import OUT, Puppet
from support.ring import (
    SOLVER_SOURCE,
    SOURCE,
    TRANSPORTS,
    build_ring,
    mpi_environment,
    prefix_of,
    ring_command,
)
from support.running import running, standin_environment

from gpuleak.trace.reader import read_trace

pytestmark = [
    pytest.mark.any_driver,
    pytest.mark.parametrize("transport", TRANSPORTS),
    pytest.mark.slow,
]


@pytest.fixture(scope="module")
def built(on_gpu, tmp_path_factory):
    if not {variable for variable, _ in TRANSPORTS.values()} <= os.environ.keys():
        pytest.skip("no Open MPI named")
    folder = tmp_path_factory.mktemp("mpi")
    for source in (SOURCE, SOLVER_SOURCE, *SOURCES.glob("reclaim/mpi_*.c")):
        build_ring(folder, not on_gpu, source)
    return folder


@pytest.fixture
def run(built, trace, transport):
    def traced(program, arguments, flags=("--reclaim",), status=0, ranks=2):
        # Open MPI's collectives need it for a rank's own part, whatever the transport.
        setting = "--mca opal_cuda_support 1" * (transport == "ucx" and program == "mpi_traffic")
        command = ring_command(transport, setting, arguments, program, ranks)
        environment = mpi_environment(prefix_of(transport))
        result = trace(*command, flags=flags, status=status, env=environment, cwd=built)
        print(result.done.stdout, result.done.stderr)
        return result

    return traced


def figures(name, output):
    return [float(each) for each in re.findall(rf"{name} (-?[\d.]+)", output)]


def test_solver_stays_level_and_its_leak_is_named(run, on_gpu, transport):
    # The stand-in's memory has no contents, so there the solver finds its messages wrong.
    # UCX's cache grows by fits, which 120 steps can leave undecided.
    traced = run("mpi_solver", "240" if on_gpu else "120 2", status=0 if on_gpu else 1)
    assert figures("growth_mib", traced.done.stdout)[0] <= 128
    finding = traced.report["findings"][0]
    assert finding["kind"] == "stranded-ipc-mapping"
    # UCX's cache levels off on the stand-in's addresses.
    assert finding["verdict"] == "leak" or (transport == "ucx" and not on_gpu)
    assert finding["owner"]["site"]["function"] == "rebalance"
    # Where one rank's cache levels off and the other's does not, they are two findings.
    assert sum(each["reclaimed_bytes"] for each in traced.report["findings"]) > 4096 * MIB


def test_messages_arrive_through_many_reclaims(run, on_gpu):
    traced = run("mpi_traffic", "860" if on_gpu else "20", ranks=4)
    output = traced.done.stdout
    processes = read_trace(traced.path).nodes[0].processes
    reclaims = sum(e.succeeded for each in processes for e in each.calls if e.action == "reclaim")
    print("reclaims", reclaims)
    assert reclaims >= (20_000 if on_gpu else 100)
    assert max(figures("growth_mib", output)) <= 128
    assert traced.report["complete"]
    if on_gpu:
        host_kib, round_ms = figures("host_kib", output), figures("round_ms", output)
        assert figures("wrong", output) == [0]
        assert host_kib[-1] - host_kib[4] < 8192
        assert statistics.median(round_ms[-3:]) < 1.5 * statistics.median(round_ms[:3])


def test_allocation_succeeds_while_the_holder_spins_in_mpi(run):
    assert run("mpi_one_way", "", flags=(), status=1).report["failed_allocations"]
    report = run("mpi_one_way", "").report
    assert (report["verdict"], report["failed_allocations"]) == ("leak", ())
    assert any("succeeded after reclaiming" in note for note in report["notes"])


@pytest.mark.parametrize("scene", ["spinning", "capturing"])
def test_busy_rank_neither_hangs_nor_fails(run, built, programs, scene):
    prefix = prefix_of("openmpi4")
    flags = (f"-I{prefix}/include", f"-L{prefix}/lib", "-lmpi", "-Wl,--allow-shlib-undefined")
    shutil.copy(programs.build("reclaim/busy_rank", *flags), built)
    traced = run("busy_rank", scene)
    assert figures("growth_mib", traced.done.stdout)[0] <= 16
    assert traced.report["reclaimed_bytes"] == 256 * MIB


@pytest.fixture
def environment(transport, on_gpu):
    """For a ring that must run out of memory."""
    if transport == "ucx" and not on_gpu:
        pytest.skip("UCX's cache levels off on the stand-in's addresses")
    environment = mpi_environment(prefix_of(transport))
    return environment if on_gpu else standin_environment(environment)


@pytest.fixture
def leave_free(environment):
    """Fills the device but for so many MiB."""
    neighbour = Puppet(environment)
    neighbour.cuInit(0)
    neighbour.cuCtxSetCurrent(neighbour.cuDevicePrimaryCtxRetain(OUT, 0))
    yield lambda mib: neighbour.cuMemAlloc_v2(
        OUT, max(neighbour.cuMemGetInfo_v2(OUT, OUT)[0] - mib * MIB, 1)
    )
    neighbour.kill()


def test_ring_that_runs_out_of_memory_finishes(built, transport, environment, leave_free):
    leave_free(2400)
    command = ring_command(transport, "", "300 random 128 0")
    bare = subprocess.run(command, env=environment, cwd=built, capture_output=True)
    assert (bare.returncode != 0, b"out of memory" in bare.stderr) == (True, True)
    trace = Path("trace.json").absolute()
    done = gpuleak("run", "--reclaim", "-o", trace, "--", *command, env=environment, cwd=built)
    print(done.stdout, done.stderr)
    assert done.returncode == 0
    assert (report_of(trace)["verdict"], report_of(trace)["failed_allocations"]) == ("leak", ())


@pytest.mark.parametrize("reclaims", [True, False])
def test_ring_that_is_attached_to_finishes_only_with_reclaiming(
    built, transport, environment, leave_free, reclaims, on_gpu
):
    if transport == "openmpi4" and not on_gpu:
        pytest.skip("it takes seconds, and on the stand-in adds nothing to Open MPI 5")
    # A busy test machine takes a while to attach.
    command = ring_command(transport, "", f"180 random 256 {18 if on_gpu else 40}")
    command[-5:-5] = ["stdbuf", "-oL"]
    with running(command, environment, stops=False, cwd=built) as job:
        attach = [*GPULEAK, "attach", *["--reclaim"] * reclaims, str(job.pid)]
        with subprocess.Popen(attach, stderr=subprocess.PIPE, text=True) as attached:
            assert "recording" in attached.stderr.readline()
            time.sleep(0.2)
            leave_free(1300)
            print(job.communicate(timeout=60)[0], attached.communicate()[1])
    assert (job.returncode == 0) == reclaims
    report = report_of("trace.json")
    assert (report["reclaimed_bytes"] > 8192 * MIB) == reclaims
    assert any("opened before" in note for note in report["notes"]) == reclaims
