"""A PyTorch training loop of small kernels: traced, and under PyTorch's own memory history."""

import os
import sys

from benchmarks import lockstep
from support.commands import report_of
from support.programs import SOURCES


def command(wrapper, steps):
    # Cores differ in speed, so both copies get the same ones.
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[: lockstep.JOB_CORES]))
    return [*wrapper, "taskset", "-c", cores, sys.executable, SOURCES / "python/training.py", steps]


def main(rounds):
    environment = {**os.environ, "PYTHONHASHSEED": "0"}
    job = lockstep.Job(command, environment, processes=1, turns=100, rounds_a_turn=2)
    traced = [lockstep.beside_gpuleak(job) for _ in range(rounds)]
    lockstep.print_changes({("training", "gpuleak"): traced})
    blocks = report_of("trace.json")["call_count"] / job.turns / job.rounds_a_turn
    unseen = [lockstep.beside_gpuleak(job, options=["--no-pools"]) for _ in range(rounds)]
    lockstep.print_change("training", "gpuleak --no-pools", unseen)
    history = lockstep.beside_peer(job._replace(turns=25), {"MEMORY_HISTORY": "1"})
    lockstep.print_change("training", "memory history", [history])
    lockstep.print_change("training", "nothing", [lockstep.beside_peer(job)])
    print(f"\nBlocks a step: {blocks:.0f}")
