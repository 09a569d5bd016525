"""The time and memory that a command of gpuleak's takes, beside those of GPULEAK_EARLIER."""

import os
import sys
from typing import NamedTuple

from benchmarks import measuring

VERSIONS = {"earlier": os.environ.get("GPULEAK_EARLIER"), "this": sys.executable}
VERSIONS = {name: python for name, python in VERSIONS.items() if python}
# From a small process, because a child's peak memory starts out as its parent's.
_MEASURE = """
import resource, subprocess, sys, time
began = time.perf_counter()
output = subprocess.run(sys.argv[1:], check=True, capture_output=True, text=True).stdout
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - began, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6)
print(output)
"""


class Cost(NamedTuple):
    seconds: float
    processor_s: float
    megabytes: float
    """The peak of its largest process."""
    output: str


def cost_of(version, *arguments, environment=None):
    """Without a version, the arguments are the whole command."""
    start = [VERSIONS[version], "-m", "gpuleak"] if version else []
    done = measuring.run([sys.executable, "-c", _MEASURE, *start, *arguments], environment)
    figures, _, output = done.stdout.partition("\n")
    return Cost(*map(float, figures.split()), output)


def print_costs(cases, rounds):
    variants = {
        (name, version): lambda words=words, version=version: cost_of(version, *words)
        for name, words in cases.items()
        for version in VERSIONS
    }
    measuring.heading("Up to the report", "gpuleak", "Seconds", "Processor, s", "Memory, MB")
    for names, costs in measuring.alternate(variants, rounds).items():
        seconds, processor_s, megabytes, _ = zip(*costs, strict=True)
        times = (measuring.spread(each, 1) for each in (seconds, processor_s))
        measuring.row(*names, *times, round(max(megabytes)))
