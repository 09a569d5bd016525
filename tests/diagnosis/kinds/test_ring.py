"""mpi_ring on two ranks under the real Open MPI and UCX.

Each test runs on the stand-in driver, and on a real GPU: live under --gpu, and otherwise from the
traces recorded there.
"""

import contextlib
import os
import re
import signal
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest
from support.commands import GPULEAK, MIB, gpuleak, report_of
from support.recorded import RECORDED, keep_anonymous
from support.ring import (
    SOURCE,
    TRANSPORTS,
    build_ring,
    mpi_environment,
    prefix_of,
    ring_command,
    rounds_that_decide,
)

from gpuleak.system import procfs

pytestmark = [pytest.mark.any_driver, pytest.mark.slow]

HOLDERS = {
    "openmpi4": ("Open MPI", "4.1.4", "smcuda"),
    "openmpi5": ("Open MPI", "5.0.11", "smcuda"),
    "ucx": ("UCX", "1.22.0", "cuda_ipc"),
}
SOURCE_LINES = SOURCE.read_text().splitlines()
ENOUGH_TO_DECIDE = object()


class RingRun(NamedTuple):
    path: Path
    output: str
    report: dict

    @property
    def printed_bytes(self):
        return int(re.findall(r"growth_mib (-?\d+)", self.output)[-1]) * MIB


@pytest.fixture(
    scope="module", params=["real", pytest.param("simulated", marks=pytest.mark.standin_only)]
)
def ring(request, on_gpu, tmp_path_factory):
    simulated = request.param == "simulated"
    is_live = simulated or on_gpu
    if is_live and not {variable for variable, _ in TRANSPORTS.values()} <= os.environ.keys():
        pytest.skip("no Open MPI named")
    folder = tmp_path_factory.mktemp("ring") if is_live else RECORDED
    if is_live:
        build_ring(folder, simulated)

    def run(name, transport, setting="", arguments="", kill_after=None, **keywords):
        if arguments == ENOUGH_TO_DECIDE:
            arguments = rounds_that_decide(transport, simulated)
        path, output = folder / f"{name}.json.gz", folder / f"{name}.txt"
        if is_live:
            command = [
                *["--simulate"] * simulated,
                "--",
                *ring_command(transport, setting, arguments, **keywords),
            ]
            output.write_text(_run_live(command, transport, path, kill_after))
            if (keep := request.config.getoption("--keep-traces")) and not simulated:
                keep_anonymous(path, keep / path.name)
                (keep / output.name).write_text(output.read_text())
        if not path.exists():
            pytest.skip("not recorded: tests/gpu/run records it")
        report = report_of(path)
        assert report["simulated"] == simulated
        return RingRun(path, output.read_text(), report)

    return run


def _run_live(command, transport, path, kill_after):
    with subprocess.Popen(
        [*GPULEAK, "run", "-o", path, *command],
        cwd=path.parent,
        env=mpi_environment(prefix_of(transport)),
        stdout=subprocess.PIPE,
        errors="replace",
    ) as job:
        lines = []
        for line in job.stdout:
            lines += re.findall(r"(?:round \d+ growth_mib|loop_s) \S+\n", line)
            if kill_after and kill_after in line:
                _kill_ranks(job.pid)
    return "".join(lines)


def _kill_ranks(ancestor):
    for pid in procfs.family(ancestor):
        if procfs.read_text(f"/proc/{pid}/comm") == "mpi_ring":
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


def source_at(frame):
    assert Path(frame["file"]).name == SOURCE.name
    return SOURCE_LINES[frame["line"] - 1]


def stranded_findings(run, transport):
    """A leak is one finding. Caches are two if one rank's levels off and the other's does not."""
    findings = run.report["findings"]
    if leaks(run, transport):
        return findings[:1]
    return [each for each in findings if each["kind"] == "stranded-ipc-mapping"]


def assert_stranded_by(run, transport):
    top = run.report["findings"][0]
    assert top["kind"] == "stranded-ipc-mapping"
    holders = [each["holder"] for each in stranded_findings(run, transport)]
    assert {(e["library"], e["version"], e["component"]) for e in holders} == {HOLDERS[transport]}
    assert sorted(each["rank"] for holder in holders for each in holder["processes"]) == [0, 1]
    assert [each["verdict"] for each in run.report["findings"][1:]].count("leak") == 0
    if leaks(run, transport):
        assert (top["verdict"], gpuleak("check", run.path).returncode) == ("leak", 1)
    return top


def leaks(run, transport):
    """A cache evicts a mapping when its address comes back, which the stand-in's do much sooner."""
    return not run.report["simulated"] or (transport != "ucx" and "fixed" not in run.path.name)


def assert_freed_in_exchange_halo(finding):
    assert finding["owner"]["role"] == "free"
    assert finding["owner"]["site"]["function"] == "exchange_halo"
    assert "cudaFree(" in source_at(finding["owner"]["site"])
    assert "MPI_" in source_at(finding["holder"]["site"])


@pytest.mark.parametrize("sizes", ["random", "fixed"])
@pytest.mark.parametrize("transport", HOLDERS)
def test_leak_is_named_and_its_bytes_match_what_the_ring_prints(ring, transport, sizes):
    arguments = ENOUGH_TO_DECIDE if sizes == "random" else "60 fixed"
    run = ring(f"{transport}-{sizes}", transport, "", arguments)
    top = assert_stranded_by(run, transport)
    assert_freed_in_exchange_halo(top)
    if leaks(run, transport):
        assert top["bytes"] == pytest.approx(run.printed_bytes, rel=0.02)
    growth = run.report["growth"]
    assert abs(growth["unexplained_bytes"]) < max(0.02 * growth["observed_bytes"], 32 * MIB)
    assert run.report["complete"]
    assert top["remedies"][0]["tried"]


@pytest.mark.parametrize(
    ("name", "transport", "setting"),
    [
        ("openmpi4-unpinned", "openmpi4", "--mca rcache_rgpusm_leave_pinned 0"),
        ("openmpi5-unpinned", "openmpi5", "--mca rcache_rgpusm_leave_pinned 0"),
        ("openmpi4-no-ipc", "openmpi4", "--mca btl_smcuda_use_cuda_ipc 0"),
        ("openmpi5-no-ipc", "openmpi5", "--mca btl_smcuda_use_cuda_ipc 0"),
        ("ucx-no-cache", "ucx", "-x UCX_CUDA_IPC_CACHE=n"),
    ],
)
def test_remedy_stops_the_leak(ring, name, transport, setting):
    run = ring(name, transport, setting)
    assert run.printed_bytes < 32 * MIB
    assert {each["verdict"] for each in run.report["findings"]} <= {"bounded"}
    assert gpuleak("check", run.path).returncode == 0


def test_limited_cache_is_bounded_and_its_limit_is_not_offered_again(ring):
    run = ring("ucx-4-regions", "ucx", "-x UCX_CUDA_IPC_CACHE_MAX_REGIONS=4")
    top = run.report["findings"][0]
    assert (top["kind"], top["verdict"]) == ("stranded-ipc-mapping", "bounded")
    assert top["bytes"] >= 0.98 * run.printed_bytes
    assert [each["setting"] for each in top["remedies"]] == ["-x UCX_CUDA_IPC_CACHE=n"]
    assert gpuleak("check", run.path).returncode == 0


def test_stripped_build_gives_the_library_an_offset_and_the_way_to_lines(ring):
    run = ring("openmpi4-stripped", "openmpi4", "", ENOUGH_TO_DECIDE, program="mpi_ring_stripped")
    site = assert_stranded_by(run, "openmpi4")["owner"]["site"]
    assert (Path(site["module"]).name, site["line"]) == ("mpi_ring_stripped", None)
    text = " ".join(gpuleak("report", run.path).stdout.split())
    assert f"mpi_ring_stripped+{site['offset']:#x}" in text
    assert "Build it with -g" in text


def test_run_that_ends_out_of_memory_names_the_failed_allocation(ring):
    run = ring("openmpi4-out-of-memory", "openmpi4", "", "900 random 2000 5")
    top = assert_stranded_by(run, "openmpi4")
    assert_freed_in_exchange_halo(top)
    failed = top["failed_allocation"]
    assert failed["call"] == "cuMemAlloc_v2"
    assert failed["size_bytes"] > failed["free_bytes"] - 16 * MIB
    assert "cudaMalloc(" in source_at(failed["site"])
    assert run.report["exit_status"] != 0


@pytest.mark.parametrize("transport", ["openmpi4", "ucx"])
def test_ranks_killed_half_way_give_the_same_diagnosis(ring, transport):
    run = ring(f"{transport}-killed", transport, "", "480 random 128 5", kill_after="round 240 ")
    top = assert_stranded_by(run, transport)
    assert_freed_in_exchange_halo(top)
    peak_bytes = sum(each["peak_bytes"] for each in stranded_findings(run, transport))
    assert peak_bytes >= 0.98 * run.printed_bytes
    assert "loop_s" not in run.output
