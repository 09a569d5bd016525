"""Takes calls that repeat an earlier one to no effect out of a process's records, in bulk.

An MPI library may export a buffer again for every message, and probe its address with a
call that fails.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from gpuleak.journal.events import NO_EFFECT, CallType
from gpuleak.journal.segments import Batch, Records
from gpuleak.ledger.bulk import by_call_number, grouped, hashed, words_of
from gpuleak.ledger.failures import MOST_EXAMPLES, may_have_evidence

_WITHOUT_ADDRESS = ("event", "mark", "memory-handle", "registration", "upper-registration")


def _is_idempotent(call: CallType) -> bool:
    return (call.kind, call.action) in (("ipc-mapping", "export"), ("context", "acquire"))


def split_repeats(batch: Batch) -> tuple[Records, Records, NDArray[np.int64]]:
    """The records to replay singly, and those that stand for repeats, with their numbers."""
    records = batch.records
    numbers, results = records["call"].copy(), records["result"].copy()

    def where(test: Callable[[CallType], bool]) -> NDArray[np.bool_]:
        return np.asarray(by_call_number(batch.types, test)[numbers], np.bool_)

    has_failed = results != 0
    is_void = np.where(has_failed, ~where(may_have_evidence), records["flags"] == NO_EFFECT)
    # These say the same again only while the same things are at the same addresses.
    is_conditional = where(_is_idempotent) & ~is_void
    at = np.flatnonzero((is_void | is_conditional) & ~np.isin(results, batch.out_of_memory_results))
    enters, exits = records["enter_ns"][at], records["exit_ns"][at]
    at = at[(enters > 0) & (enters <= exits)]
    if len(at) <= MOST_EXAMPLES:
        return records, records[:0], np.zeros(0, np.int64)

    is_harmless = (
        has_failed | is_void | is_conditional | where(lambda e: e.kind in _WITHOUT_ADDRESS)
    )
    changes_ns = np.sort(records["exit_ns"][~is_harmless])
    at = at[np.argsort(records["exit_ns"][at], kind="stable")]
    # An export's key names the allocation, whichever part of it the address is in.
    subjects = np.where(records["related"][at] != 0, records["related"][at], records["handle"][at])
    eras = np.searchsorted(changes_ns, records["exit_ns"][at]).astype(np.uint64)
    keys = hashed(
        words_of(records)[:, 0][at],
        records["stack"][at],
        subjects * is_conditional[at],
        eras * is_conditional[at],
    )
    order, starts, counts = grouped(keys)
    if counts.max() <= MOST_EXAMPLES:
        return records, records[:0], np.zeros(0, np.int64)
    places = np.arange(len(at)) - np.repeat(starts, counts)
    is_single = np.ones(len(records), np.bool_)
    is_single[at[order[places >= MOST_EXAMPLES]]] = False
    standing = at[order[places == MOST_EXAMPLES]]
    return records[is_single], records[standing], counts[counts > MOST_EXAMPLES] - MOST_EXAMPLES
