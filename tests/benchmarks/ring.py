"""The ring without pauses: traced, under the peers, and with only a part of gpuleak."""

from functools import partial
from pathlib import Path

from benchmarks import lockstep, measuring
from support.programs import SOURCES
from support.ring import (
    STEADY_SOURCE,
    TRANSPORTS,
    build_ring,
    mpi_environment,
    prefix_of,
    ring_command,
)


def ring_job(transport, program="mpi_ring", arguments="random 16 0", rounds_a_turn=2):
    launcher = ring_command(transport)[:-1]

    def command(wrapper, rounds):
        return [*launcher, *wrapper, f"./{program}", rounds, *arguments.split()]

    environment = mpi_environment(prefix_of(transport))
    return lockstep.Job(command, environment, 2, 1200, rounds_a_turn)


def main(rounds):
    turn_taking = ["-Dusleep=end_round", SOURCES / "benchmarks/end_round.c"]
    build_ring(Path(), extra=turn_taking)
    build_ring(Path(), source=STEADY_SOURCE, extra=turn_taking)
    ring = ring_job("openmpi5")
    steady = ring_job("openmpi5", STEADY_SOURCE.stem, "", rounds_a_turn=10)
    tracer = measuring.with_cupti_tracer(measuring.programs(), {})
    traced, beside = lockstep.beside_gpuleak, lockstep.beside_peer
    variants = {
        **{(f"ring, {each}", "gpuleak"): partial(traced, ring_job(each)) for each in TRANSPORTS},
        ("steady ring, openmpi5", "gpuleak"): partial(traced, steady),
    }
    for name, variant in {
        "the hook and the sampler": partial(traced, ring, without=["reducer"]),
        "the hook alone": partial(traced, ring, without=["reducer", "sampler"]),
        "CUPTI tracer": partial(beside, ring, tracer),
        "nothing": partial(beside, ring),
    }.items():
        variants["ring, openmpi5", name] = variant
    lockstep.print_changes(measuring.alternate(variants, rounds))
    # Once: it is far slower than any drift.
    sanitized = beside(ring._replace(turns=100), wrapper=measuring.SANITIZED)
    lockstep.print_change("ring, openmpi5", "compute-sanitizer", [sanitized])
