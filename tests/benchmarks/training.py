"""A PyTorch training loop: bare, traced, and under the peers."""

import os
import sys

from benchmarks import measuring
from support.programs import SOURCES

_STEPS = 250


def main(rounds):
    def timed(before=(), after=(), environment=None, steps=_STEPS, check=True):
        command = [*before, sys.executable, SOURCES / "python/training.py", steps, *after]
        return lambda: measuring.loop_seconds(command, environment, check) * _STEPS / steps

    variants = {
        "bare": timed(),
        "gpuleak": timed(measuring.TRACED),
        "CUPTI tracer": timed(
            environment=measuring.with_cupti_tracer(measuring.programs(), os.environ)
        ),
        "memory history": timed(after=["history"]),
    }
    figures = measuring.alternate(variants, rounds)
    measuring.heading("Job", "Under", "ms a step", "Change (quartiles)")
    measuring.print_loop_times("training", figures, _STEPS)
    # Once, briefly and last: it is far slower than any drift. The program may die at its exit.
    slow = [timed(measuring.SANITIZED, steps=5, check=False)()]
    measuring.print_loop_times("training", {"compute-sanitizer": slow}, _STEPS, figures["bare"])
