"""The ring without pauses: bare, traced, and under the peers."""

from functools import partial
from pathlib import Path

from benchmarks import measuring
from support.ring import (
    STEADY_SOURCE,
    TRANSPORTS,
    build_ring,
    mpi_environment,
    prefix_of,
    ring_command,
)

_STEPS, _STEADY_STEPS = 600, 4000
_MORE_TURNS = 3
"""Single runs of the ring differ by more than what is being measured."""


def bare_and_traced(command, environment):
    return {"bare": (command, environment), "gpuleak": ([*measuring.TRACED, *command], environment)}


def take_turns(variants, rounds):
    timed = {name: partial(measuring.loop_seconds, *each) for name, each in variants.items()}
    return measuring.alternate(timed, rounds)


def under_sanitizer(command):
    at = command.index("./mpi_ring")
    return [*command[:at], *measuring.SANITIZED, *command[at:]]


def main(rounds):
    build_ring(Path())
    build_ring(Path(), source=STEADY_SOURCE)
    built = measuring.programs()
    measuring.heading("Job", "Under", "ms a round", "Change (quartiles)")
    for transport in TRANSPORTS:
        environment = mpi_environment(prefix_of(transport))
        command = ring_command(transport, arguments=f"{_STEPS} random 64 0")
        variants = bare_and_traced(command, environment)
        if transport == "openmpi5":
            variants["CUPTI tracer"] = command, measuring.with_cupti_tracer(built, environment)
        figures = take_turns(variants, _MORE_TURNS * rounds)
        if transport == "openmpi5":
            # Once: it is far slower than any drift.
            figures["compute-sanitizer"] = [
                measuring.loop_seconds(under_sanitizer(command), environment)
            ]
        measuring.print_loop_times(f"ring, {transport}", figures, _STEPS)
    command = ring_command("openmpi5", arguments=str(_STEADY_STEPS), program=STEADY_SOURCE.stem)
    figures = take_turns(bare_and_traced(command, mpi_environment(prefix_of("openmpi5"))), rounds)
    measuring.print_loop_times("steady ring, openmpi5", figures, _STEADY_STEPS)
