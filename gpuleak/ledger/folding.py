"""Leaves the ledger few of a busy process's records, with the same outcome and the same counts."""

import numpy as np
from numpy.typing import NDArray

from gpuleak.journal.segments import Batch, Records, unfolded
from gpuleak.ledger import cancelling
from gpuleak.ledger.repeats import split_repeats


def fold(batch: Batch) -> tuple[Records, NDArray[np.int64]]:
    if batch.earlier_count + len(batch.records) < cancelling.FEWEST_CALLS:
        return unfolded(batch)
    singles, standing, numbers = split_repeats(batch)
    records, repeats = cancelling.cancel_pairs(batch._replace(records=singles))
    if not len(standing):
        return records, repeats
    return np.concatenate([records, standing]), np.concatenate([repeats, numbers])
