"""Takes brief open-and-close pairs out of a busy process's records, in bulk.

One pair stands for all that are alike and close in time, and carries their number. A pair stays if
anything could have noticed it: another kind of call, a failure, or a reading of NVML.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from gpuleak.journal.events import CallType
from gpuleak.journal.segments import Batch, Records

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
_ODD = np.uint64(0x9E3779B97F4A7C15)

Indexes = NDArray[np.intp]


def _roles(types: Mapping[int, CallType]) -> NDArray[np.int8]:
    """By call number: its family for an acquisition, minus that for a release, or 0."""
    roles = np.zeros(1 << 16, np.int8)
    for number, each in types.items():
        sign = {"acquire": 1, "release": -1}.get(each.action, 0)
        roles[number & 0xFFFF] = sign * _FAMILIES.get(each.kind, 0)
    return roles


def cancel_pairs(batch: Batch) -> tuple[Records, NDArray[np.int64]]:
    """Returns the records that remain, and how many calls each stands for."""
    records, repeats = batch.records, np.ones(len(batch.records), np.int64)
    if batch.earlier_count + len(records) < FEWEST_CALLS or len(records) < 4:
        return records, repeats
    roles = _roles(batch.types)[records["call"]]
    enters, exits = records["enter_ns"].copy(), records["exit_ns"].copy()
    roles[(records["result"] != 0) | (records["flags"] != 0) | (enters <= 0) | (exits < enters)] = 0
    times = np.where(roles < 0, enters, exits)
    if (times[1:] < times[:-1]).any():
        order = np.argsort(times, kind="stable")
        records = records.view(np.uint64).reshape(-1, 8)[order].reshape(-1).view(records.dtype)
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

    chosen, counts = _choose_among_alike(batch, records, opens, closes)
    repeats[opens] = repeats[closes] = 0
    repeats[opens[chosen]] = repeats[closes[chosen]] = counts
    remaining = np.flatnonzero(repeats)
    return records[remaining], repeats[remaining]


def _grouped(keys: NDArray[np.uint64]) -> Indexes:
    """An order that brings equal keys together. Sorting values is far faster than argsort."""
    index_mask = np.uint64((1 << len(keys).bit_length()) - 1)
    scrambled = (keys ^ (keys >> np.uint64(32))) * _ODD
    tagged = scrambled & ~index_mask | np.arange(len(keys), dtype=np.uint64)
    order: Indexes = (np.sort(tagged) & index_mask).astype(np.intp)
    return order


def _pairs(handles: NDArray[np.uint64], roles: NDArray[np.int8]) -> tuple[Indexes, Indexes]:
    """The last pair before any other use of a handle stays, as evidence of a second release."""
    order = _grouped(handles)
    handles, roles = handles[order], roles[order]
    is_same = np.append(handles[1:] == handles[:-1], False)
    at = np.flatnonzero(is_same[:-1] & (roles[:-1] > 0) & (roles[1:] == -roles[:-1]))
    at = at[handles[at] != 0]
    is_last = ~is_same[at + 1]
    is_reused = ~is_last & (np.append(roles, 0)[at + 2] == roles[at])
    last_uses = np.sort(order[at[is_last]])
    is_old = order[at] < (last_uses[-_RECENT_HANDLES] if len(last_uses) > _RECENT_HANDLES else 0)
    at = at[is_reused | (is_last & is_old)]
    return order[at], order[at + 1]


def _choose_among_alike(
    batch: Batch, records: Records, opens: Indexes, closes: Indexes
) -> tuple[Indexes, Indexes]:
    """The largest of each group, and the groups' sizes."""
    # Slices grow with the run, as the timeline's do, and none spans the start of a shutdown.
    slices = opens // max((batch.earlier_count + len(records)) // _SLICES, _SMALLEST_SLICE)
    phases = [number for number, each in batch.types.items() if each.kind == "phase"]
    phase = np.searchsorted(np.flatnonzero(np.isin(records["call"], phases)), opens)
    key = slices.astype(np.uint64) << np.uint64(32) | phase.astype(np.uint64)
    words = records.view(np.uint64).reshape(-1, 8)
    # The first word has the call and the device, and the last two the pool and the context.
    stacks = records["stack"]
    parts = (words[:, 0][opens], words[:, 6][opens], words[:, 7][opens], words[:, 0][closes])
    for part in (*parts, stacks[opens], stacks[closes]):
        key = (key ^ (key >> np.uint64(29))) * _ODD + part
    order = _grouped(key)
    starts = np.flatnonzero(np.append(True, np.diff(key[order]) != 0))
    counts = np.diff(np.append(starts, len(order)))
    sizes = records["size"][opens[order]]
    largest = np.flatnonzero(sizes == np.repeat(np.maximum.reduceat(sizes, starts), counts))
    return order[largest[np.searchsorted(largest, starts)]], counts
