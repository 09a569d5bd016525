"""A PyTorch training loop of small kernels: traced, and under PyTorch's own memory history."""

import os
import statistics
import sys

from benchmarks import lockstep, measuring
from support.programs import SOURCES


def command(wrapper, steps):
    # Cores differ in speed, so both copies get the same ones.
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[: lockstep.JOB_CORES]))
    return [*wrapper, "taskset", "-c", cores, sys.executable, SOURCES / "python/training.py", steps]


def print_switched(job):
    """gpuleak's processes go by the clock, so their share is about twice that in a real run."""
    switch = measuring.programs().library("benchmarks/pool_switch", link_driver=False)
    wrapper = ["sh", "-c", f'LD_PRELOAD="{switch}:$LD_PRELOAD" exec "$@"', "sh"]
    bare, traced, report = lockstep.beside_itself(job, wrapper)
    assert not report["unseen_pools"]
    bare_ns = statistics.mean(bare)
    added = [100 * (more - less) / bare_ns for less, more in zip(bare, traced, strict=True)]
    error = statistics.stdev(added) / len(added) ** 0.5
    measuring.heading(
        "Steps", "Bare, ms a step", "Blocks a step", "Slower, %", "In the median step, %"
    )
    measuring.row(
        f"{job.turns:,}",
        f"{bare_ns / 1e6:.1f}",
        round(report["call_count"] / job.turns),
        f"{statistics.mean(added):.2f} ± {error:.2f}",
        f"{statistics.median(added):.2f}",
    )


def main(rounds):
    environment = {**os.environ, "PYTHONHASHSEED": "0"}
    job = lockstep.Job(command, environment, processes=1, turns=1000 * rounds, rounds_a_turn=1)
    print_switched(job)
    print()
    job = job._replace(turns=25, rounds_a_turn=2)
    history = lockstep.beside_peer(job, {"MEMORY_HISTORY": "1"})
    lockstep.print_changes({("training", "memory history"): [history]})
