"""A device's samples as arrays."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuleak.diagnosis.series import Figures
from gpuleak.trace.model import Sample

UNKNOWN = -1


class Readings(NamedTuple):
    """Each array has an entry for each sample."""

    moments: Figures
    used_bytes: Figures
    job_bytes: Figures
    """UNKNOWN where the device's processes were not listed."""
    others_bytes: Figures
    overhead_bytes: Figures


def readings_of(samples: Sequence[Sample], knows_others: bool) -> Readings:
    """Without `knows_others`, other processes cannot be told from the job, and have nothing."""
    rows = [
        (
            each.moment,
            each.used_bytes,
            UNKNOWN if each.job_bytes is None else each.job_bytes,
            (each.others_bytes or 0) * knows_others,
            each.overhead_bytes,
        )
        for each in samples
    ]
    table = np.fromiter(itertools.chain.from_iterable(rows), np.int64, 5 * len(rows))
    return Readings(table[0::5], table[1::5], table[2::5], table[3::5], table[4::5])
