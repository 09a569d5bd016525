"""The ring without pauses: bare, traced, and under the peers."""

from functools import partial
from pathlib import Path

from benchmarks import measuring
from support.ring import TRANSPORTS, build_ring, mpi_environment, prefix_of, ring_command

_STEPS = 600


def under_sanitizer(command):
    at = command.index("./mpi_ring")
    return [*command[:at], *measuring.SANITIZED, *command[at:]]


def main(rounds):
    build_ring(Path())
    built = measuring.programs()
    measuring.heading("Job", "Under", "ms a round", "Change")
    for transport in TRANSPORTS:
        environment = mpi_environment(prefix_of(transport))
        command = ring_command(transport, arguments=f"{_STEPS} random 64 0")
        variants = {
            "bare": (command, environment),
            "gpuleak": ([*measuring.TRACED, *command], environment),
        }
        if transport == "openmpi5":
            variants["CUPTI tracer"] = command, measuring.with_cupti_tracer(built, environment)
        timed = {name: partial(measuring.loop_seconds, *each) for name, each in variants.items()}
        figures = measuring.alternate(timed, rounds)
        if transport == "openmpi5":
            # Once: it is far slower than any drift.
            figures["compute-sanitizer"] = [
                measuring.loop_seconds(under_sanitizer(command), environment)
            ]
        measuring.print_loop_times(f"ring, {transport}", figures, _STEPS)
