"""What one rank does, as steps that can be played in any form."""

import random

NOISE_LEVELS = (0, 1, 2)
"""None; random sizes and amounts of work; and also scratch buffers in flight, and pauses."""


class Script:
    def __init__(self, seed, rounds, noise, rank, ranks):
        self.random = random.Random(f"{seed} {rank}")
        self.rounds, self.rank, self.ranks = rounds, rank, ranks
        self._noise = noise
        self._slots = 0
        self.steps = []

    def share(self, fraction):
        return max(round(self.rounds * fraction), 1)

    def hold(self, path=0, megabytes=None):
        """Returns what `drop` takes. All paths go through one helper."""
        self._slots += 1
        size = megabytes or (2 * self.random.randint(4, 12) if self._noise else 16)
        self.steps.append(("hold", self._slots, path, size))
        return self._slots

    def holds(self, count, path=0):
        return [self.hold(path) for _ in range(count)]

    def drop(self, *slots):
        self.steps += (("drop", slot, 0, 0) for slot in slots)

    def launch(self, count, milliseconds=0):
        self.steps.append(("work", count, milliseconds, 0))

    def idle(self, milliseconds):
        self.launch(0, milliseconds)

    def work(self, rounds=1):
        for _ in range(rounds):
            scratch = self.holds(self.random.randint(0, 2)) if self._noise == 2 else []
            self.launch(self.random.randint(5, 35) if self._noise else 20, 5)
            self.drop(*scratch)
            if self._noise == 2 and self.random.random() < 0.03:
                self.idle(self.random.randint(10, 100))

    def each_round(self, count=None):
        """Does a round's work after each turn of the caller's loop."""
        for number in range(self.rounds if count is None else count):
            yield number
            self.work()
