"""Seeing inside PyTorch's pool, on the stand-in: its cost, its size, and the walk's pause."""

import contextlib
import operator
import os
import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path

from benchmarks import measuring
from support.commands import GPULEAK, report_of
from support.frameworks import find_frameworks
from support.programs import SOURCES

SIMULATED = [*GPULEAK, "run", "--simulate", "-o", "trace.json", "--"]
UNSEEN = {"GPULEAK_NO_POOLS": "1"}
VARIANTS = {
    "Pool not seen": UNSEEN,
    "The same again": UNSEEN,
    "Pool seen": {},
    "Memory history": {**UNSEEN, "MEMORY_HISTORY": "1"},
}
TURNS = 100


@contextlib.contextmanager
def started(frameworks, work, settings):
    """What gives a traced copy of the job a turn."""
    command = [*SIMULATED, frameworks.python, SOURCES / "benchmarks/pool_cost.py", work]
    environment = {**os.environ, **frameworks.environment, **settings}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=environment, text=True, **pipes) as job:

        def take_turn(count):
            print(count, file=job.stdin, flush=True)
            return [float(each) for each in job.stdout.readline().split()]

        yield take_turn


def side_by_side(frameworks, work, count):
    """The first variant's µs, and the percentage that each other adds. They take turns."""
    with contextlib.ExitStack() as stack:
        jobs = {k: stack.enter_context(started(frameworks, work, v)) for k, v in VARIANTS.items()}
        turns = measuring.alternate({k: partial(v, count) for k, v in jobs.items()}, TURNS)
    first, *others = ([ns for ns, _ in each] for each in turns.values())
    ratios = (statistics.median(map(operator.truediv, each, first)) for each in others)
    return statistics.median(first) / 1e3, *(100 * (each - 1) for each in ratios)


def main(rounds):
    frameworks = find_frameworks(False, Path.cwd())
    first, *others = VARIANTS
    measuring.heading("Work", f"{first}, µs", *(f"{each}, % more" for each in others))
    for work, count in (("pairs", 5000), ("training", 5)):
        figures = zip(*(side_by_side(frameworks, work, count) for _ in range(rounds)), strict=True)
        measuring.row(work, *(measuring.spread(each, 1, " to ") for each in figures))

    print()
    measuring.heading("Training steps", "Trace, KB", "Job's most resident, MB")
    for count in (200, 2000, 20_000):
        with started(frameworks, "training", {}) as take_turn:
            _, resident_kib = take_turn(count)
        measuring.row(count, os.path.getsize("trace.json") // 1000, round(resident_kib / 1000))

    print()
    measuring.heading("Other objects", "Longest pause, s", "Path found")
    folder = measuring.programs().library("mocks/instant", output="_C.so", link_driver=False).parent
    for count in (0, 1_000_000):
        pauses_s, found = [], 0
        for _ in range(rounds):
            command = [
                *SIMULATED,
                sys.executable,
                SOURCES / "python/pool_walk.py",
                "crowded",
                count,
            ]
            done = measuring.run(command, {**os.environ, "PYTHONPATH": str(folder)})
            pauses_s.append(float(done.stdout.split()[1]))
            found += bool(report_of("trace.json")["findings"][0]["kept_by"])
        measuring.row(count, measuring.spread(pauses_s, 2), f"{found} of {rounds}")
