"""A PyTorch training loop: traced, and under the peers."""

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
    job = lockstep.Job(command, os.environ, processes=1, turns=100, rounds_a_turn=2)
    traced = [lockstep.beside_gpuleak(job) for _ in range(rounds)]
    lockstep.print_changes({("training", "gpuleak"): traced})
    long_count = report_of("trace.json")["call_count"]
    tracer = measuring.with_cupti_tracer(measuring.programs(), {})
    for name, variant in {
        "CUPTI tracer": partial(lockstep.beside_peer, job, tracer),
        "memory history": partial(
            lockstep.beside_peer, job._replace(turns=25), {"MEMORY_HISTORY": "1"}
        ),
    }.items():
        lockstep.print_change("training", name, [variant()])
    brief = job._replace(turns=2)
    # The program may die at its exit.
    sanitized = lockstep.beside_peer(brief, wrapper=measuring.SANITIZED, may_fail=True)
    lockstep.print_change("training", "compute-sanitizer", [sanitized])
    measuring.run([*measuring.TRACED, *command([], 1)])
    short_count = report_of("trace.json")["call_count"]
    steps = job.turns * job.rounds_a_turn
    print(f"\nTraced calls: {short_count} with 1 step, {long_count} with {steps}.")
