"""What processes beside the ring cost it. They run in every other slice of 20 ms of one run, which
cancels the drift that makes whole runs hard to compare."""

import contextlib
import itertools
import os
import signal
import statistics
import subprocess
import time
from pathlib import Path

import numpy as np
from benchmarks import measuring
from support.commands import wait_for
from support.programs import SOURCES
from support.ring import build_ring, mpi_environment, prefix_of, ring_command

_SLICE_S, _WINDOW_S = 0.02, 2.8
_TIMES = Path("times")


def slowdowns(start, spend):
    """Of each slice in which `spend` is told to act, against the two around it."""
    _TIMES.unlink(missing_ok=True)
    command = [*start, *ring_command("openmpi5", arguments="2000 random 64 0")]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=mpi_environment(prefix_of("openmpi5")), **quiet) as job:
        wait_for(_TIMES.exists)
        edges = [time.monotonic()]
        while edges[-1] < edges[0] + _WINDOW_S or len(edges) % 2 == 0:
            spend(job, len(edges) % 2 == 0, edges[-1] + _SLICE_S)
            edges.append(time.monotonic())
    assert job.returncode == 0
    times, edges = np.loadtxt(_TIMES), np.array(edges)
    edges = edges[edges < times[-1]]
    paces = np.diff(edges) / np.diff(np.interp(edges, times, np.arange(len(times))))
    return [
        2 * paces[at] / (paces[at - 1] + paces[at + 1]) - 1 for at in range(1, len(paces) - 1, 2)
    ]


def rest_until(end_s):
    time.sleep(max(end_s - time.monotonic(), 0))


def main(rounds):
    build_ring(Path(), extra=["-Dusleep=note_round", SOURCES / "benchmarks/note_round.c"])
    cores = os.sched_getaffinity(0)
    # The ranks are bound to the first two.
    free_cores = itertools.cycle(sorted(cores)[2:] or cores)

    def count(_job, acts, end_s):
        if acts:
            os.sched_setaffinity(0, [next(free_cores)])
            while time.monotonic() < end_s:
                sum(range(300))
            os.sched_setaffinity(0, cores)
        rest_until(end_s)

    def reduce(job, acts, end_s):
        with contextlib.suppress(ProcessLookupError):
            os.kill(job.pid, signal.SIGCONT if acts else signal.SIGSTOP)
        rest_until(end_s)

    variants = {
        "A process that only counts, on each other core in turn": lambda: slowdowns([], count),
        "The reducer, at twice its usual rate": lambda: slowdowns(measuring.TRACED, reduce),
    }
    measuring.heading("Beside the ring", "Slices", "Change", "Standard error")
    for name, runs in measuring.alternate(variants, rounds).items():
        changes = list(itertools.chain(*runs))
        error = statistics.stdev(changes) / len(changes) ** 0.5
        measuring.row(name, len(changes), f"{statistics.mean(changes):+.1%}", f"{error:.1%}")
