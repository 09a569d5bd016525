"""Seeing inside PyTorch's pool, on the stand-in: its cost, its size, and the walk's pause."""

import os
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
    "Pool seen": {},
    "Memory history": {**UNSEEN, "MEMORY_HISTORY": "1"},
}


def main(rounds):
    frameworks = find_frameworks(False, Path.cwd())

    def measure(work, count, settings):
        command = [*SIMULATED, frameworks.python, SOURCES / "benchmarks/pool_cost.py", work, count]
        done = measuring.run(command, {**os.environ, **frameworks.environment, **settings})
        return [float(each) for each in done.stdout.split()[:2]]

    measuring.heading("Processor's µs", *VARIANTS)
    for work, count in (("pairs", 500_000), ("training", 2000)):
        variants = {name: partial(measure, work, count, each) for name, each in VARIANTS.items()}
        figures = measuring.alternate(variants, rounds).values()
        measuring.row(work, *(measuring.spread([e[0] / 1e3 for e in each], 2) for each in figures))

    print()
    measuring.heading("Training steps", "Trace, KB", "Job's most resident, MB")
    for count in (200, 2000, 20_000):
        _, resident_kib = measure("training", count, {})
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
