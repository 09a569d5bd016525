"""Picks evenly spread moments, for the ledger's thinning and the trace's alike."""

import heapq
from collections.abc import Iterable, Sequence
from typing import TypeVar

PROCESS_SLICES = 32
_T = TypeVar("_T")


def spread(items: Sequence[_T], count: int) -> list[_T]:
    """The ends of `count` equal stretches."""
    return [items[step * (len(items) - 1) // count] for step in range(count + 1) if items]


def of_brief_processes(
    working: Iterable[Sequence[_T]], kept: set[_T], most: int, fewest: int = PROCESS_SLICES
) -> set[_T]:
    """Enough moments to judge by, for the busiest processes that would have too few.

    `working` has the moments at which each worked. This adds no more than `most`.
    """
    brief = (each for each in working if len(kept.intersection(each)) < fewest)
    busiest = heapq.nlargest(most // fewest, brief, len)
    return {moment for own in busiest for moment in spread(own, fewest - 1)}
