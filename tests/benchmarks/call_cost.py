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
# Shows what the driver's own lock makes of any pause between calls that is as long as the hook's.
_IDLING, _IDLE_NS = "untraced, with an idle wait", 120


def nanoseconds(command, environment, calls=0):
    figure = statistics.mean(map(float, run(command, environment).stdout.split()))
    if calls:
        report = report_of("trace.json")
        assert report["call_count"] >= calls and not report["gaps"], report["gaps"]
    return figure


def compare(cases, rounds, environment=os.environ, traced=TRACED):
    built = programs()
    program = built.build("benchmarks/call_loop", link_driver=False)
    library = built.library("benchmarks/call_loop", link_driver=False)
    heading("Call", "Threads", "Stack", "Bare, ns", "Traced, ns", "Added, ns")
    for kind, threads, stack, pairs in cases:
        command = [program, kind, threads, pairs, 20]
        if stack == "Python":
            command = [sys.executable, "-c", _FROM_PYTHON, library, kind, pairs]
        elif stack == "native, a process each":
            command = ["sh", "-c", f"{program} {kind} 1 {pairs} 20 & " * threads + "wait"]
        calls = 2 * pairs * threads * (kind in ("event", "async"))
        variants = {
            "bare": partial(nanoseconds, command, environment),
            "traced": partial(nanoseconds, [*traced, *command], environment, calls),
        }
        if stack == _IDLING:
            variants["traced"] = partial(nanoseconds, [*command, _IDLE_NS], environment)
        figures = alternate(variants, rounds)
        added = statistics.median(figures["traced"]) - statistics.median(figures["bare"])
        row(
            kind,
            threads,
            stack,
            *map(spread, figures.values()),
            f"{added:.{int(abs(added) < 20)}f}",
        )


def main(rounds):
    cases = [
        (kind, 1, stack, pairs)
        for kind, pairs in (("event", 400_000), ("async", 200_000))
        for stack in ("native", "Python")
    ]
    cases += [("launch", 1, "native", 50_000), ("event", 8, "native", 10_000)]
    compare([*cases, ("event", 1, _IDLING, 400_000), ("event", 8, _IDLING, 10_000)], rounds)
