"""A real mpirun, on the stand-in driver. GPULEAK_TEST_OPENMPI5 names its prefix."""

import os

import pytest
from support.cases import assert_passes, only_finding
from support.commands import MIB
from support.programs import line_of
from support.ring import mpi_environment, prefix_of

pytestmark = [
    pytest.mark.standin_only,
    pytest.mark.skipif("GPULEAK_TEST_OPENMPI5" not in os.environ, reason="no Open MPI named"),
]


@pytest.fixture
def mpirun(programs, trace):
    prefix = prefix_of("openmpi5")
    flags = (f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lmpi")
    program = programs.build("hazards/mpi_cache", *flags)
    options = ["--oversubscribe", "--mca", "pml", "ob1", "--mca", "btl", "self,sm"]
    options += ["--mca", "accelerator", "null"]
    return lambda *arguments: trace(
        prefix / "bin/mpirun", "-n", 3, *options, program, *arguments, env=mpi_environment(prefix)
    )


@pytest.mark.parametrize("names", ["plain-names", "profiling-names"])
def test_ranks_and_shutdown_are_recognised(mpirun, names):
    traced = mpirun(names)
    finding = only_finding(traced, "stranded-ipc-mapping", "leak")
    assert finding["bytes"] == 3 * 40 * 8 * MIB
    assert [each["rank"] for each in finding["holder"]["processes"]] == [0, 1, 2]
    assert finding["owner"]["site"]["line"] == line_of("hazards/mpi_cache", "free")
    balances = [each for each in traced.report["balances"] if each["kind"] == "ipc-mapping"]
    assert [(e["opens"], e["closes"], e["closes_in_shutdown"]) for e in balances] == [
        (40, 0, 40)
    ] * 3
    assert traced.report["complete"]


def test_healthy_twin_passes(mpirun):
    assert_passes(mpirun("healthy"))


@pytest.mark.skipif("GPULEAK_TEST_MPICH" not in os.environ, reason="no MPICH named")
def test_release_of_an_mpich_without_a_version_constant_is_read(programs, trace):
    prefix = os.environ["GPULEAK_TEST_MPICH"]
    flags = (f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lmpi")
    program = programs.build("hazards/mpi_cache", *flags, "-Wl,--allow-shlib-undefined")
    environment = {**os.environ, "MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "sockets"}
    traced = trace(f"{prefix}/bin/mpiexec.hydra", "-n", 2, program, env=environment)
    assert traced.report["versions"]["MPICH"].startswith("4.3.")
    only_finding(traced, "stranded-ipc-mapping", "leak")
