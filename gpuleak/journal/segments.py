"""A journal's call segments: arrays of hook/core/journal.h's struct record."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuleak.journal.events import CallType
from gpuleak.system.journal_status import open_in_journal

RECORD = np.dtype(
    [
        ("call", "<u2"),
        ("device", "u1"),
        ("flags", "u1"),
        ("result", "<i4"),
        ("stack", "<u4"),
        ("work", "<u4"),
        ("enter_ns", "<i8"),
        ("exit_ns", "<i8"),
        ("handle", "<u8"),
        ("size", "<u8"),
        ("related", "<u8"),
        ("detail", "<u8"),
    ]
)

ROW = np.dtype([*RECORD.descr, ("time_ns", "<i8"), ("repeats", "<u4"), ("process", "<u4")])
"""A record among those of other processes, as native/ledger/steps.c reads it."""

Records = NDArray[np.void]


def read_records(segment: Path, first: int, most: int) -> Records:
    """The finished records from index `first` on, while the hook may still be adding to them."""
    with open_in_journal(segment) as file:

        def read(count: int) -> Records:
            content = os.pread(file.fileno(), count * RECORD.itemsize, first * RECORD.itemsize)
            return np.frombuffer(content, RECORD, len(content) // RECORD.itemsize)

        # A segment is written in order, so if its last record is there, all are.
        last = os.fstat(file.fileno()).st_size // RECORD.itemsize - 1
        is_full = last >= 0 and os.pread(file.fileno(), 2, last * RECORD.itemsize) != b"\0\0"
        records = read(max(min(most, last + 1 - first), 0))
        unwritten = np.flatnonzero(records["call"] == 0)
        count = int(unwritten[0]) if len(unwritten) else len(records)
        # Read again: the first copy may have taken a record's fields before its mark.
        return records[:count] if is_full else read(count)


class Batch(NamedTuple):
    """Records of one process, from all its segments, with what is needed to fold them."""

    records: Records
    types: Mapping[int, CallType]
    earlier_count: int
    readings_ns: NDArray[np.int64]
    """The begin and end of each reading of a device around them, in order."""
    out_of_memory_results: Sequence[int]


Fold = Callable[[Batch], tuple[Records, NDArray[np.int64]]]
"""Returns fewer records, and how many calls each stands for."""


def unfolded(batch: Batch) -> tuple[Records, NDArray[np.int64]]:
    return batch.records, np.ones(len(batch.records), np.int64)
