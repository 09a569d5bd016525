"""SIGKILL of a rank, the sampler or gpuleak, at seeded moments."""

import shutil
from concurrent.futures import ThreadPoolExecutor

from benchmarks import measuring
from support.kills import VICTIMS, build_counter, kill_round_in

_ROUNDS = 500


def main(_rounds):
    counter = build_counter(measuring.programs())

    def one(seed):
        # Every fourth lasts long enough for a checkpoint or two.
        calls = kill_round_in(".", counter, seed, 0.5 if seed % 4 else 3)
        shutil.rmtree(f"round-{seed}")
        return calls

    with ThreadPoolExecutor(2) as pool:
        counts = list(pool.map(one, range(_ROUNDS)))
    measuring.heading("Killed", "Rounds", "Calls, each counted once")
    for at, victim in enumerate(VICTIMS):
        own = counts[at :: len(VICTIMS)]
        measuring.row(victim, len(own), f"{sum(own):,}")
