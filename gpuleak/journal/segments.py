"""A journal's call segments: arrays of hook/journal.h's struct record."""

import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gpuleak.capture.status import open_in_journal

RECORD = np.dtype(
    [
        ("call", "<u2"),
        ("device", "u1"),
        ("flags", "u1"),
        ("result", "<i4"),
        ("stack", "<u4"),
        ("thread", "<u4"),
        ("enter_ns", "<i8"),
        ("exit_ns", "<i8"),
        ("handle", "<u8"),
        ("size", "<u8"),
        ("related", "<u8"),
        ("context", "<u8"),
    ]
)

Records = NDArray[np.void]


def read_records(segment: Path, first: int, most: int) -> Records:
    """The finished records from index `first` on, while the hook may still be adding to them."""
    with open_in_journal(segment) as file:

        def read(count: int) -> Records:
            content = os.pread(file.fileno(), count * RECORD.itemsize, first * RECORD.itemsize)
            return np.frombuffer(content, RECORD, len(content) // RECORD.itemsize)

        marks = read(most)["call"]
        unwritten = np.flatnonzero(marks == 0)
        # Read again: the first copy may have taken a record's fields before its mark.
        return read(int(unwritten[0]) if len(unwritten) else len(marks))
