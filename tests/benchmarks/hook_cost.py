"""The hook's own cost, beside a simulated driver whose calls take no time and no lock."""

import os

from benchmarks import call_cost
from benchmarks.measuring import programs
from support.commands import GPULEAK


def instant_driver():
    """What starts a traced command with it, and the environment for a bare one."""
    driver = programs().library("mocks/instant", output="libcuda.so.1", link_driver=False)
    folder = driver.parent.rename("instant").absolute()
    traced = [*GPULEAK, "run", "--simulate", "--", "env", f"LD_LIBRARY_PATH={folder}"]
    return traced, {**os.environ, "LD_LIBRARY_PATH": str(folder)}


def main(rounds):
    traced, environment = instant_driver()
    threads = min(len(os.sched_getaffinity(0)), 8)
    cases = [("event", 1, "native"), ("event", 1, "Python"), ("event", threads, "native")]
    call_cost.compare(cases, rounds, environment, traced)
