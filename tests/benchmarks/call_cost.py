"""What tracing adds to the driver's cheapest calls."""

import os
import statistics
import sys
from functools import partial

from benchmarks.measuring import TRACED, alternate, heading, programs, row, run, spread
from support.commands import report_of

# Ten Python frames, above about twenty native ones.
_FROM_PYTHON = """
import ctypes, sys
def descend(frames):
    if frames:
        return descend(frames - 1)
    numbers = map(ctypes.c_long, (1, int(sys.argv[3]), 7))
    ctypes.CDLL(sys.argv[1]).call_loop(sys.argv[2].encode(), *numbers)
descend(8)
"""


def nanoseconds(command, environment, calls=0):
    figure = float(run(command, environment).stdout)
    if calls:
        report = report_of("trace.json")
        assert report["call_count"] >= calls and not report["gaps"], report["gaps"]
    return figure


def compare(cases, rounds, environment=os.environ, traced=TRACED):
    built = programs()
    program = built.build("benchmarks/call_loop", link_driver=False)
    library = built.library("benchmarks/call_loop", link_driver=False)
    heading("Call", "Threads", "Stack", "Bare, ns", "Traced, ns", "Added, ns")
    for kind, threads, stack in cases:
        pairs = {"event": 400_000, "async": 100_000, "launch": 50_000}[kind] // threads
        command = [program, kind, threads, pairs, 20]
        if stack == "Python":
            command = [sys.executable, "-c", _FROM_PYTHON, library, kind, pairs]
        calls = 2 * pairs * threads * (kind != "launch")
        variants = {
            "bare": partial(nanoseconds, command, environment),
            "traced": partial(nanoseconds, [*traced, *command], environment, calls),
        }
        figures = alternate(variants, rounds)
        added = statistics.median(figures["traced"]) - statistics.median(figures["bare"])
        row(kind, threads, stack, *map(spread, figures.values()), f"{added:.0f}")


def main(rounds):
    one_thread = [(kind, 1, stack) for kind in ("event", "async") for stack in ("native", "Python")]
    compare([*one_thread, ("event", 8, "native"), ("launch", 1, "native")], rounds)
