"""The corpus: every shape in every form, at each length, level of noise and number of ranks."""

import itertools
from typing import NamedTuple

from support.corpus.script import NOISE_LEVELS, Script
from support.corpus.shapes import SHAPES

FORMS = ("own", "stranded", "count", "unexplained")
"""What a script's buffer becomes: an allocation, a peer's mapping of freed memory, an event, or
memory that the hook does not see."""
LENGTHS, RANK_COUNTS = (60, 200, 600), (1, 2, 4)


class Job(NamedTuple):
    shape: str
    form: str
    rounds: int
    noise: int
    ranks: int
    seed: int = 0

    @property
    def name(self):
        return "_".join(map(str, self))

    @property
    def leaks(self):
        return SHAPES[self.shape].leaks

    def scripts(self):
        for rank in range(self.ranks):
            script = Script(self.name, self.rounds, self.noise, rank, self.ranks)
            SHAPES[self.shape].write(script)
            yield script.steps


def all_jobs(seed=0):
    return [
        Job(*each, seed)
        for each in itertools.product(SHAPES, FORMS, LENGTHS, NOISE_LEVELS, RANK_COUNTS)
        if not (SHAPES[each[0]].needs_sizes and each[1] == "count")
    ]
