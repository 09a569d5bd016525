"""A PyTorch training loop of small kernels: traced, and under PyTorch's own memory history."""

import json
import os
import sys
from pathlib import Path

import numpy as np
from benchmarks import lockstep, measuring
from support.programs import SOURCES

_STRETCH = 10


def command(wrapper, steps):
    # Cores differ in speed, so both copies get the same ones.
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[: lockstep.JOB_CORES]))
    return [*wrapper, "taskset", "-c", cores, sys.executable, SOURCES / "python/training.py", steps]


def _off_and_on(figures):
    """In pairs along the first axis, each with the one that was off first."""
    numbers = sorted(range(len(figures)), key=lambda each: (each // 2, lockstep.is_on(each)))
    return figures[numbers].reshape(-1, 2, *figures.shape[1:])


def _arranged(turns):
    """By round, by whether the processes ran, by pair of steps, and by whether the hook saw it."""
    return _off_and_on(_off_and_on(np.array(turns)).reshape(-1, _STRETCH // 2, 2))


def print_switched(job):
    """The hook sees one step of each pair, and gpuleak's processes run in one stretch of each.

    The signals that begin a stretch slow its first pair of steps, so that is left out. It serves
    to time the hook's calls, which is more exact and misses what they cost the code after them.
    """
    switch = measuring.programs().library("benchmarks/pool_switch", link_driver=False)
    wrapper = ["sh", "-c", f'LD_PRELOAD="{switch}:$LD_PRELOAD" exec "$@"', "sh"]
    wrapper += ["env", f"STRETCH={_STRETCH}"]
    turns_ns, used_ns, report = lockstep.beside_itself(job, wrapper, _STRETCH)
    assert not report["unseen_pools"]
    steps_ns = _arranged(turns_ns)[:, :, 1:]
    inside_ns = _arranged(json.loads(Path("timings.json").read_text()))[:, :, 0]
    bare_ns = steps_ns[:, 0, :, 0].mean()
    hook = np.diff(steps_ns, axis=3).mean(axis=(1, 2, 3))
    processes = np.diff(steps_ns, axis=1).mean(axis=(1, 2, 3))
    blocks = round(2 * report["call_count"] / job.turns)
    print(f"{job.turns:,} steps of {bare_ns / 1e6:.1f} ms, with {blocks} blocks each\n")
    measuring.heading("Part", "Slower, %", "In the median stretch, %")
    parts = {"The hook": hook, "The reducer and the sampler": processes, "All": hook + processes}
    parts["Inside the hook's calls"] = np.diff(inside_ns).ravel()
    for name, added_ns in parts.items():
        added = 100 * added_ns / bare_ns
        error = added.std(ddof=1) / len(added) ** 0.5
        measuring.row(name, f"{added.mean():.2f} ± {error:.2f}", f"{np.median(added):.2f}")
    # They ran for half of the time.
    print(f"\nThose processes took {200 * used_ns / sum(turns_ns):.1f}% of another core.")


def main(rounds):
    environment = {**os.environ, "PYTHONHASHSEED": "0"}
    job = lockstep.Job(
        command, environment, processes=1, turns=200 * _STRETCH * rounds, rounds_a_turn=1
    )
    print_switched(job)
    print()
    job = job._replace(turns=25, rounds_a_turn=2)
    history = lockstep.beside_peer(job, {"MEMORY_HISTORY": "1"})
    lockstep.print_changes({("training", "memory history"): [history]})
