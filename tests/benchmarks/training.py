"""A PyTorch training loop: bare, traced, and under the peers."""

import os
import sys

from benchmarks import measuring
from support.programs import SOURCES

_STEPS = 250


def main(rounds):
    def timed(before=(), after=(), environment=None, steps=_STEPS):
        command = [*before, sys.executable, SOURCES / "python/training.py", steps, *after]
        return lambda: measuring.loop_seconds(command, environment) * _STEPS / steps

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
    # Once, briefly and last: it is far slower than any drift.
    slow = [timed(measuring.SANITIZED, steps=5)()]
    measuring.print_loop_times("training", {"compute-sanitizer": slow}, _STEPS, figures["bare"])
