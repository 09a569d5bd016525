"""Builds and runs workloads/mpi_ring.c under the MPI builds that leak."""

import os
import shutil
import subprocess
from pathlib import Path

from support.programs import INCLUDE, SOURCES

SOURCE = Path(__file__).parents[1] / "programs/workloads/mpi_ring.c"
SOLVER_SOURCE = SOURCES / "workloads/mpi_solver.c"
STEADY_SOURCE = SOURCES / "benchmarks/steady_ring.c"

_RUNTIME = SOURCES / "mocks/runtime"
_SMCUDA = "--mca opal_cuda_support 1 --mca pml ob1 --mca btl self,smcuda"
TRANSPORTS = {
    "openmpi4": ("GPULEAK_TEST_OPENMPI4", f"{_SMCUDA} --mca oob_tcp_if_include lo"),
    "openmpi5": ("GPULEAK_TEST_OPENMPI5", _SMCUDA),
    "ucx": (
        "GPULEAK_TEST_OPENMPI5",
        "--mca pml ucx --mca btl self --mca osc ^ucx --mca pml_ucx_tls any "
        "--mca pml_ucx_devices any -x UCX_TLS=self,sm,cuda_copy,cuda_ipc",
    ),
}


def prefix_of(transport):
    return Path(os.environ[TRANSPORTS[transport][0]])


def mpi_environment(prefix):
    libraries = filter(None, (str(prefix / "lib"), ".", os.environ.get("LD_LIBRARY_PATH")))
    return {
        **os.environ,
        "LD_LIBRARY_PATH": ":".join(libraries),
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    }


def build_mock_runtime(folder):
    """As runtime.o, and as the library that UCX wants."""
    Path(folder, "versions").write_text("libcudart.so.13 { global: *; };")
    for step in (
        ["cc", "-c", "-fPIC", f"-I{INCLUDE}", _RUNTIME / "runtime.c"],
        ["cc", "-shared", "runtime.o", "-Wl,--version-script=versions", "-o", "libcudart.so.13"],
    ):
        subprocess.run(step, cwd=folder, check=True)


def build_ring(folder, simulated=False, source=SOURCE, extra=()):
    """Makes the program and a stripped copy. What is built against Open MPI 4 runs under 5."""
    prefix = prefix_of("openmpi4")
    shutil.copy(source, folder)
    common = [source.name, *extra, "-g", f"-I{prefix}/include", f"-L{prefix}/lib", "-lmpi"]
    common += ["-o", source.stem, "-Xlinker", "--allow-shlib-undefined"]
    steps = [["nvcc", *common]]
    if simulated:
        build_mock_runtime(folder)
        steps = [["cc", f"-I{_RUNTIME}", "runtime.o", *common, "-ldl", "-pthread"]]
    for step in (*steps, ["strip", source.stem, "-o", f"{source.stem}_stripped"]):
        subprocess.run(step, cwd=folder, check=True)


def rounds_that_decide(transport, simulated):
    """The ring's arguments for a leak of random sizes that chance does not leave undecided.

    A cache evicts a mapping when its address comes back. After 60 rounds that leaves one run in
    three undecided under UCX, and about one in a hundred under Open MPI on the stand-in.
    """
    if transport == "ucx":
        return "240 random 128 5"
    return "120 random 128 10" if simulated else "60 random"


def ring_command(transport, setting="", arguments="", program="mpi_ring", ranks=2):
    options = (
        f"-n {ranks} --oversubscribe {TRANSPORTS[transport][1]} {setting} ./{program} {arguments}"
    )
    return [str(prefix_of(transport) / "bin/mpirun"), *options.split()]
