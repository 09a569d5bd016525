"""The hook's own cost, beside a simulated driver whose calls take no time and no lock."""

import os

from benchmarks import call_cost
from benchmarks.measuring import programs
from support.commands import GPULEAK


def instant_driver():
    """What starts a traced command with it, and the environment for a bare one."""
    folder = programs().instant_driver().rename("instant").absolute()
    traced = [*GPULEAK, "run", "--simulate", "--", "env", f"LD_LIBRARY_PATH={folder}"]
    return traced, {**os.environ, "LD_LIBRARY_PATH": str(folder)}


def main(rounds):
    traced, environment = instant_driver()
    threads = min(len(os.sched_getaffinity(0)), 8)
    # Processes share nothing of the hook's, so what they lose is the machine's doing.
    shapes = [
        (1, "native"),
        (1, "Python"),
        (threads, "native"),
        (threads, "native, a process each"),
    ]
    cases = [("event", *each, 200_000) for each in shapes]
    cases += [("launch", count, "native", 20_000_000) for count in (1, threads)]
    cases += [("graph", 1, "native", 20_000_000)]
    call_cost.compare(cases, rounds, environment, traced)
    print("\nWith --reclaim:\n")
    reclaiming = [*GPULEAK, "run", "--reclaim", *traced[len(GPULEAK) + 1 :]]
    call_cost.compare([("launch", 1, "native", 20_000_000)], rounds, environment, reclaiming)
