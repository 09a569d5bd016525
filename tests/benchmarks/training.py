"""A PyTorch training loop of small kernels: traced, and under PyTorch's own memory history."""

import os
import sys
from functools import partial

from benchmarks import lockstep, measuring
from support.commands import report_of
from support.programs import SOURCES


def command(wrapper, steps):
    # Cores differ in speed, so both copies get the same ones.
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[: lockstep.JOB_CORES]))
    return [*wrapper, "taskset", "-c", cores, sys.executable, SOURCES / "python/training.py", steps]


def main(rounds):
    environment = {**os.environ, "PYTHONHASHSEED": "0"}
    job = lockstep.Job(command, environment, processes=1, turns=100, rounds_a_turn=2)
    variants = {
        ("training", "gpuleak"): partial(lockstep.beside_gpuleak, job),
        ("training", "nothing"): partial(lockstep.beside_peer, job),
    }
    lockstep.print_changes(measuring.alternate(variants, rounds))
    history = lockstep.beside_peer(job._replace(turns=50), {"MEMORY_HISTORY": "1"})
    lockstep.print_change("training", "memory history", [history])
    blocks = report_of("trace.json")["call_count"] / job.turns / job.rounds_a_turn
    print(f"\nBlocks a step: {blocks:.0f}")
