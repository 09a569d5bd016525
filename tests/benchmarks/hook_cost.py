"""The hook's own cost, beside a simulated driver whose calls take no time and no lock.

GPULEAK_EARLIER_HOOK may name another build of the hook, to compare this one with.
"""

import os
from functools import partial

from benchmarks import call_cost
from benchmarks.measuring import alternate, heading, programs, row, spread
from support.commands import GPULEAK

from gpuleak.system.installation import hook_path


def instant_driver():
    """What starts a traced command with it, and the environment for a bare one."""
    folder = programs().instant_driver().rename("instant").absolute()
    traced = [*GPULEAK, "run", "--simulate", "--", "env", f"LD_LIBRARY_PATH={folder}"]
    return traced, {**os.environ, "LD_LIBRARY_PATH": str(folder)}


def compare_hooks(earlier, rounds, traced, environment):
    program = programs().build("benchmarks/call_loop", link_driver=False)
    heading("Call", "Earlier hook, ns", "This hook, ns")
    for kind, pairs in (("event", 200_000), ("launch", 20_000_000)):
        commands = {
            hook: [*traced, f"LD_PRELOAD={hook}", program, kind, 1, pairs, 20]
            for hook in (earlier, hook_path())
        }
        variants = {k: partial(call_cost.nanoseconds, v, environment) for k, v in commands.items()}
        row(kind, *map(spread, alternate(variants, rounds).values()))


def main(rounds):
    traced, environment = instant_driver()
    if earlier := os.environ.get("GPULEAK_EARLIER_HOOK"):
        compare_hooks(earlier, rounds, traced, environment)
        return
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
