"""The solver under reclaiming, and under the settings that also stop its growth."""

from functools import partial
from pathlib import Path

from benchmarks import lockstep, measuring
from benchmarks.ring import ring_job
from support.programs import SOURCES
from support.ring import SOLVER_SOURCE, TRANSPORTS, build_ring

_NO_CACHE = {"OMPI_MCA_rcache_rgpusm_leave_pinned": "0", "UCX_CUDA_IPC_CACHE": "n"}
_LIMIT = {"UCX_CUDA_IPC_CACHE_MAX_REGIONS": "4"}


def main(rounds):
    turn_taking = ["-Drand=end_step", SOURCES / "benchmarks/end_round.c"]
    build_ring(Path(), source=SOLVER_SOURCE, extra=turn_taking)
    jobs = {e: ring_job(e, SOLVER_SOURCE.stem, "", 1)._replace(turns=150) for e in TRANSPORTS}
    reclaiming = {
        (name, "--reclaim"): partial(lockstep.beside_gpuleak, job, options=["--reclaim"])
        for name, job in jobs.items()
    }
    lockstep.print_changes(measuring.alternate(reclaiming, rounds))
    # Once each, and untraced.
    for name, job in jobs.items():
        lockstep.print_change(name, "the cache off", [lockstep.beside_peer(job, _NO_CACHE)])
    lockstep.print_change("ucx", "a limit of 4", [lockstep.beside_peer(jobs["ucx"], _LIMIT)])
