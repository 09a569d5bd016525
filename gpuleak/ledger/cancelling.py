"""Takes brief open-and-close pairs out of a busy process's records, in bulk.

One pair stands for all that are alike and close in time, and carries their number. A pair stays if
anything could have noticed it: another kind of call, a failure, or a sample of the device.
"""

import numpy as np
from numpy.typing import NDArray

from gpuleak.journal.events import CallType
from gpuleak.journal.segments import Batch, Records
from gpuleak.ledger.bulk import Indexes, by_call_number, gathering_order, grouped, hashed, words_of

FEWEST_CALLS = 1 << 14
"""A process's first calls are replayed one by one, so a short run is never folded."""

_LONGEST_LIFE_NS = 10_000_000
_SLICES = 64
_SMALLEST_SLICE = 2048
_RECENT_HANDLES = 64
_FAMILIES = {
    "event": 1,
    "host-registration": 2,
    **dict.fromkeys(("device-memory", "host-memory", "managed-memory", "pool-memory"), 3),
}
_RETAINED = 4


def _role(call: CallType) -> int:
    """A number that pairs calls: positive for an open, its negative for the close, or else 0."""
    if call.kind == "memory-handle":
        return {"retain": _RETAINED, "release": -_RETAINED}.get(call.action, 0)
    return {"acquire": 1, "release": -1}.get(call.action, 0) * _FAMILIES.get(call.kind, 0)


def cancel_pairs(batch: Batch) -> tuple[Records, NDArray[np.int64]]:
    """Returns the records that remain, and how many calls each stands for."""
    records, repeats = batch.records, np.ones(len(batch.records), np.int64)
    if batch.earlier_count + len(records) < FEWEST_CALLS or len(records) < 4:
        return records, repeats
    roles = by_call_number(batch.types, _role)[records["call"]]
    enters, exits = records["enter_ns"].copy(), records["exit_ns"].copy()
    roles[(records["result"] != 0) | (records["flags"] != 0) | (enters <= 0) | (exits < enters)] = 0
    times = np.where(roles < 0, enters, exits)
    if (times[1:] < times[:-1]).any():
        order = np.argsort(times, kind="stable")
        records = words_of(records)[order].reshape(-1).view(records.dtype)
        roles, enters, exits = roles[order], enters[order], exits[order]

    opens, closes = _pairs(records["handle"].copy(), roles)
    others_so_far = np.cumsum(roles == 0, dtype=np.int32)
    begins, ends = enters[opens], exits[closes]
    is_unnoticed = (others_so_far[opens] == others_so_far[closes]) & (
        ends - begins <= _LONGEST_LIFE_NS
    )
    is_unnoticed &= opens >= FEWEST_CALLS - batch.earlier_count
    if len(batch.readings_ns):
        after = np.searchsorted(batch.readings_ns[:, 1], begins)
        is_unnoticed &= np.append(batch.readings_ns[:, 0], np.iinfo(np.int64).max)[after] > ends
    opens, closes = opens[is_unnoticed], closes[is_unnoticed]
    if not len(opens):
        return records, repeats

    # What an address retains can change with any other call.
    eras = (others_so_far[opens] * (roles[opens] == _RETAINED)).astype(np.uint64)
    chosen, counts = _choose_among_alike(batch, records, opens, closes, eras)
    repeats[opens] = repeats[closes] = 0
    repeats[opens[chosen]] = repeats[closes[chosen]] = counts
    remaining = np.flatnonzero(repeats)
    return records[remaining], repeats[remaining]


def _pairs(handles: NDArray[np.uint64], roles: NDArray[np.int8]) -> tuple[Indexes, Indexes]:
    """The opens and closes that may go. A handle's last pair stays, to show a second release."""
    order = gathering_order(handles)
    handles, roles = handles[order], roles[order]
    is_same = np.append(handles[1:] == handles[:-1], False)
    at = np.flatnonzero(is_same[:-1] & (roles[:-1] > 0) & (roles[1:] == -roles[:-1]))
    at = at[handles[at] != 0]
    is_last = ~is_same[at + 1]
    is_reused = ~is_last & (np.pad(roles, (0, 1))[at + 2] == roles[at])
    last_uses = np.sort(order[at[is_last]])
    is_old = order[at] < (last_uses[-_RECENT_HANDLES] if len(last_uses) > _RECENT_HANDLES else 0)
    at = at[is_reused | (is_last & is_old)]
    return order[at], order[at + 1]


def _choose_among_alike(
    batch: Batch, records: Records, opens: Indexes, closes: Indexes, eras: NDArray[np.uint64]
) -> tuple[Indexes, Indexes]:
    """The largest of each group, and the groups' sizes."""
    # Slices grow with the run, as the timeline's do, and none spans the start of a shutdown.
    slices = opens // max((batch.earlier_count + len(records)) // _SLICES, _SMALLEST_SLICE)
    phases = [number for number, each in batch.types.items() if each.kind == "phase"]
    phase = np.searchsorted(np.flatnonzero(np.isin(records["call"], phases)), opens)
    key = slices.astype(np.uint64) << np.uint64(32) | phase.astype(np.uint64)
    words, stacks = words_of(records), records["stack"]
    # The last two words have the pool and the context.
    parts = (words[:, 0][opens], words[:, 6][opens], words[:, 7][opens], words[:, 0][closes])
    order, starts, counts = grouped(hashed(key, eras, *parts, stacks[opens], stacks[closes]))
    sizes = records["size"][opens[order]]
    largest = np.flatnonzero(sizes == np.repeat(np.maximum.reduceat(sizes, starts), counts))
    return order[largest[np.searchsorted(largest, starts)]], counts
