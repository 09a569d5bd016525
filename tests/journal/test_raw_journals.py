"""The ledger on journals from a real GPU: live under --gpu, and otherwise as they were kept."""

import re
import sys
from pathlib import Path

import pytest
from support.commands import MIB
from support.raw_journals import record_journals, replay_journals
from support.recorded import TESTS
from support.ring import build_ring, mpi_environment, prefix_of, ring_command

from gpuleak.diagnosis.diagnose import diagnose

pytestmark = pytest.mark.any_driver


@pytest.fixture
def replayed(request, on_gpu):
    def replay(name, make_job):
        """Returns the diagnosis, and the growth that the job printed."""
        folder = TESTS / "traces/journals"
        if on_gpu:
            folder = request.config.getoption("--keep-traces") or Path()
            output = record_journals(*make_job(), folder / f"{name}.tar.xz")
            *_, growth_mib = 0, *re.findall(r"growth_mib (\d+)", output)
            (folder / f"{name}.growth").write_text(f"{growth_mib}\n")
        printed = int((folder / f"{name}.growth").read_text()) * MIB
        return diagnose(replay_journals(folder / f"{name}.tar.xz")), printed

    return replay


@pytest.mark.parametrize(("transport", "library"), [("openmpi4", "Open MPI"), ("ucx", "UCX")])
def test_ring(replayed, transport, library):
    def make_job():
        build_ring(".")
        environment = mpi_environment(prefix_of(transport))
        return ring_command(transport, arguments="240 random 128 5"), environment

    diagnosis, printed = replayed(f"ring-{transport}", make_job)
    (finding,) = diagnosis.failing
    assert (finding.kind, finding.holder.library) == ("stranded-ipc-mapping", library)
    assert finding.size_bytes == pytest.approx(printed, rel=0.02)
    assert abs(diagnosis.growth.unexplained_bytes) < 0.01 * printed
    assert (diagnosis.launch_count >= 2 * 240, diagnosis.gaps) == (True, ())


def test_consumer_that_keeps_its_tensors(replayed):
    command = [sys.executable, str(TESTS / "programs/workloads/torch_share.py"), "consumer-keeps"]
    diagnosis, printed = replayed("consumer-keeps", lambda: (command, {}))
    (finding,) = diagnosis.failing
    assert (finding.kind, finding.size_bytes) == ("export-still-mapped", 16 * 64 * MIB)
    # The program takes its first figure when it has the first tensor.
    assert finding.size_bytes == pytest.approx(printed + 64 * MIB, rel=0.02)
    assert finding.holder.site.function == "consume"


def test_pool(replayed):
    program = str(TESTS / "programs/workloads/pool_cases.py")
    diagnosis, _ = replayed("pool", lambda: ([sys.executable, program, "running-average"], {}))
    (finding,) = diagnosis.failing
    assert (finding.kind, finding.kept_by[0]) == (
        "pool-block-pile-up",
        "running_average() local average",
    )
    assert finding.size_bytes == pytest.approx(150 * 8 * MIB, rel=0.05)
