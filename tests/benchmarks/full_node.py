"""A node that is hard to keep up with: in calls, stacks, live objects and processes.

GPULEAK_EARLIER may name a Python with another gpuleak installed, to compare this one with.
"""

import os
from pathlib import Path

from benchmarks import measuring
from benchmarks.costs import VERSIONS, cost_of, print_costs
from support.commands import MIB, report_of
from support.histories import hoarding_job

from gpuleak.system.installation import MACHINE_VARIABLE, standin_folder
from gpuleak.trace.reader import read_trace

_SIMULATED = ["run", "--simulate", "--"]
_SHARING_S = 20


def sharing(programs):
    driver = programs.instant_driver("-DHANDLES=0x10000000")
    command = ["env", f"LD_LIBRARY_PATH={driver}", programs.build("benchmarks/paced_sharing")]
    columns = ("Job, s", "All, s", "Processor, s", "Memory, MB", "Calls counted", "Gaps")
    measuring.heading("Calls a second", "gpuleak", *columns)
    earlier = [(30_000, "earlier")] * ("earlier" in VERSIONS)
    for rate, version in (*earlier, (30_000, "this"), (300_000, "this"), (2_000_000, "this")):
        cost = cost_of(version, *_SIMULATED, *command, rate, _SHARING_S)
        report = report_of("trace.json")
        codes = {each.code for each in read_trace(Path("trace.json")).nodes[0].gaps}
        gaps = ", ".join(sorted(codes)) or "none"
        figures = (f"{each:.1f}" for each in (float(cost.output), *cost[:2]))
        counted = f"{report['call_count']:,}"
        measuring.row(f"{rate:,}", version, *figures, round(cost.megabytes), counted, gaps)


def short_processes(programs, rounds):
    command = [programs.build("benchmarks/short_processes"), 3000]
    Path("machine").mkdir()
    bare = {**os.environ, "LD_LIBRARY_PATH": str(standin_folder()), MACHINE_VARIABLE: "machine"}
    variants = {name: lambda n=name: cost_of(n, *_SIMULATED, *command) for name in VERSIONS}
    variants["none"] = lambda: cost_of(None, *command, environment=bare)
    Path("files").mkdir()
    variants["none, with three files"] = lambda: cost_of(None, *command, "files", environment=bare)
    measuring.heading("3,000 processes under", "Job, s", "All, s", "Processor, s", "Memory, MB")
    for name, costs in measuring.alternate(variants, rounds).items():
        *figures, outputs = zip(*costs, strict=True)
        columns = (list(map(float, outputs)), *figures)
        measuring.row(name, *(measuring.spread(each, 1) for each in columns))


def stacks_and_objects(programs, rounds):
    stacks = programs.build("benchmarks/many_stacks")
    jobs = {
        "events": hoarding_job(Path(), 10**6),
        "buffers of 2 MiB": hoarding_job(Path(), 10**6, "cuMemAlloc_v2", 2 * MIB),
    }
    small = hoarding_job(Path(), 10**5, "cuMemAlloc_v2", 512)
    cases = {"One stack": [*_SIMULATED, stacks, 1, 1]}
    cases["10,000 stacks"] = [*_SIMULATED, stacks, 10_000, 1]
    cases["10,000 stacks, five buffers each"] = [*_SIMULATED, stacks, 10_000, 5]
    cases |= {f"A million live {k}": ["recover", job.folder.root] for k, job in jobs.items()}
    cases["100,000 live buffers of 512 bytes"] = ["recover", small.folder.root]
    print_costs(cases, rounds)


def main(rounds):
    programs, rounds = measuring.programs(), min(rounds, 3)
    sharing(programs)
    print()
    short_processes(programs, rounds)
    print()
    stacks_and_objects(programs, rounds)
