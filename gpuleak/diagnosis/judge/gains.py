"""Lasting gains, cell by cell: whether they go on at one pace, and whether they have stopped."""

import functools
import itertools
import math

import numpy as np

from gpuleak.diagnosis.judge import constants as c
from gpuleak.diagnosis.judge.evidence import Floats

_PARTS = 8


def floor_of(lows: Floats) -> Floats:
    """In each cell, the level that it never falls below again."""
    return np.minimum.accumulate(lows[::-1])[::-1]


@functools.cache
def _parts(start_share: float, end: int) -> list[slice]:
    edges = np.linspace(start_share * end, end, _PARTS + 1).round().astype(int).tolist()
    return list(itertools.starmap(slice, itertools.pairwise(edges)))


class Gains:
    """What a level gained for good in each cell.

    It has only the cells that are old enough to tell what lasts from what has not gone yet.
    """

    def __init__(self, amounts: Floats) -> None:
        self.amounts = amounts
        self.cells: list[int] = amounts.nonzero()[0].tolist()
        """The cells with a gain."""

    @classmethod
    def older_than(cls, amounts: Floats, longest_life: float) -> "Gains":
        """The gains without the last cells, whose references may yet be released."""
        young = math.ceil(c.LIFE_MARGIN * longest_life) + (longest_life > 0)
        return cls(amounts[: max(len(amounts) - young, 0)])

    @classmethod
    def of_floor(cls, lows: Floats) -> "Gains":
        """The gains of a level's floor.

        Without ages, the longest rise that was undone stands for the longest life.
        """
        floor = floor_of(lows)
        on_floor = (lows == floor).nonzero()[0]
        longest = max(on_floor[0] + 1, (on_floor[1:] - on_floor[:-1]).max(initial=0))
        amounts = np.zeros(len(floor))
        amounts[:-1] = floor[1:] - floor[:-1]
        return cls.older_than(amounts, int(longest) - 1)

    @property
    def calm_share(self) -> float:
        """The share of the cells that follow the last gain."""
        return 1 - (self.cells[-1] + 1) / len(self.amounts) if self.cells else 1

    def stages(self, since_share: float = 0) -> list[int]:
        """The first cell of each group of gains that lie close together."""
        starts: list[int] = []
        for cell in self.cells:
            if not starts or cell - starts[-1] >= c.STAGE_CELLS:
                starts.append(cell)
        return [each for each in starts if each >= since_share * len(self.amounts)]

    def pile_up(self, fewest_steps: int, noise: float = 0, may_slow: bool = False) -> bool:
        """Whether the gains go on at an even pace, as a leak's do.

        That may be over the whole work, after a set-up, or, since a leak may start late, near the
        end. A short stretch rises by chance, so it must stand out from `noise` and from the young.
        """
        if len(self.amounts) < c.CELLS / 2 or self.calm_share > c.SHORT_CALM_SHARE:
            return False
        # After only a few steps, a calm is as likely their slowing down as another phase.
        steps = len(self.cells)
        end = self.cells[-1] + 1 if steps >= c.CERTAIN_STEPS else len(self.amounts)
        if steps >= fewest_steps and (
            self._is_even(c.STAGE_CELLS / c.CELLS / 2, end, c.EVEN_PACE)
            or (may_slow and self._is_even(c.SET_UP_SHARE, end, c.SLOWING_PACE))
        ):
            return True
        return steps >= fewest_steps and any(
            np.count_nonzero(late := self.amounts[int(start * end) :]) >= least
            and late.sum() > c.CLEAR_FACTOR * noise
            and len(late) >= c.CELLS - len(self.amounts)
            and self.calm_share <= c.SHORT_CALM_SHARE * (1 - start)
            and self._is_even(start, end, c.EVEN_PACE)
            for start, least in (
                (c.SET_UP_SHARE, c.CERTAIN_STEPS),
                (1 / 2, fewest_steps),
                (3 / 4, fewest_steps),
            )
        )

    def _is_even(self, start_share: float, end: int, slowest_pace: float) -> bool:
        amounts = self.amounts.tolist()
        parts = [sum(amounts[each]) for each in _parts(start_share, end)]
        early, late = sum(parts[: _PARTS // 2]), sum(parts[_PARTS // 2 :])
        return bool(parts.count(0) <= _PARTS / 4 and late >= slowest_pace * early)

    def late_share(self) -> float:
        """The share of the gains that came in the last LONG_CALM_SHARE of the cells."""
        late = self.amounts[math.ceil((1 - c.LONG_CALM_SHARE) * len(self.amounts)) :]
        return float(late.sum() / self.amounts.sum()) if self.amounts.any() else 0

    def have_stopped(self, fewest_stages: int) -> bool:
        """Whether the gains were too few to matter, or ended well before the work did."""
        stages = self.stages()
        if len(stages) < fewest_stages:
            return True
        if len(self.stages(1 - c.LONG_CALM_SHARE)) >= fewest_stages:
            return False
        # A buffer that doubles waits twice as long each time, so its next gain is not yet due.
        is_large = self.amounts[stages[-1] :].sum() > self.amounts.sum() / 3
        is_due = len(self.amounts) - stages[-1] > 2 * c.LIFE_MARGIN * (stages[-1] - stages[-2])
        return self.late_share() <= c.STRAGGLING_SHARE and bool(is_due or not is_large)
