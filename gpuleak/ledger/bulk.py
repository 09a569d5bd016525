"""Fast steps on whole arrays of records."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuleak.journal.events import CallType
from gpuleak.journal.segments import Records

_ODD = np.uint64(0x9E3779B97F4A7C15)

Indexes = NDArray[np.intp]


def words_of(records: Records) -> NDArray[np.uint64]:
    """Each record as eight words. The first has the call, the device, the flags and the result."""
    return records.view(np.uint64).reshape(-1, 8)


def by_call_number(
    types: Mapping[int, CallType], figure: Callable[[CallType], int]
) -> NDArray[np.int8]:
    table = np.zeros(1 << 16, np.int8)
    for number, each in types.items():
        table[number & 0xFFFF] = figure(each)
    return table


def hashed(*columns: NDArray[np.unsignedinteger[Any]]) -> NDArray[np.uint64]:
    keys = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        keys = (keys ^ (keys >> np.uint64(29)) ^ column) * _ODD
    return keys


def gathering_order(keys: NDArray[np.uint64]) -> Indexes:
    """A stable order that brings equal keys together. Sorting values is far faster than argsort."""
    index_mask = np.uint64((1 << len(keys).bit_length()) - 1)
    scrambled = (keys ^ (keys >> np.uint64(32))) * _ODD
    tagged = scrambled & ~index_mask | np.arange(len(keys), dtype=np.uint64)
    order: Indexes = (np.sort(tagged) & index_mask).astype(np.intp)
    return order


def grouped(keys: NDArray[np.uint64]) -> tuple[Indexes, Indexes, Indexes]:
    """That order, where each group starts in it, and the groups' sizes."""
    order = gathering_order(keys)
    starts = np.flatnonzero(np.append(True, np.diff(keys[order]) != 0))
    return order, starts, np.diff(np.append(starts, len(order)))
