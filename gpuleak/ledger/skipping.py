"""Leaves out what a busy process opens, for a reducer that has fallen too far behind.

It never leaves out the end of something that the ledger has, which would then look leaked.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from gpuleak.journal.events import OWED, CallRun, CallType
from gpuleak.journal.segments import Records
from gpuleak.ledger.bulk import hashed
from gpuleak.ledger.packed.packing import Packing
from gpuleak.ledger.pool_blocks import POOL_BLOCK
from gpuleak.ledger.process import CallCount, ProcessState, table_of

_SKIPPED, _KEPT, _FIRST_TABLE = 0, 1, 2
_KEPT_KINDS = ("phase", "mark", "context", "registration-scope", "pool", "graph", POOL_BLOCK)
_CALL_NUMBERS = 1 << 16


@dataclass
class Skipping:
    """One stretch of skipping. Nothing is opened in it, so what there is to release is known."""

    packing: Packing
    tables: dict[str, int] = field(default_factory=dict)
    treatments: dict[int, NDArray[np.uint8]] = field(default_factory=dict)
    """For each process and call number: skipped, kept, or the table that it releases from."""
    handles: dict[int, NDArray[np.uint64]] = field(default_factory=dict)
    """For each process, a sorted digest of each reference's table and handle."""
    is_released: dict[int, NDArray[np.bool_]] = field(default_factory=dict)
    mappings: dict[int, NDArray[np.uint64]] = field(default_factory=dict)
    """For each process, the sorted addresses of what an unmap of a range can end."""

    def kept_of(self, run: CallRun) -> CallRun:
        """Counts the calls that are left out, and returns the others."""
        rows, is_kept = run.rows, np.ones(len(run.rows), np.bool_)
        for number in np.flatnonzero(np.bincount(rows["process"])).tolist():
            journal, at = run.journals[number - 1], np.flatnonzero(rows["process"] == number)
            process, types = (
                self.packing.ledger.process(journal.name),
                journal.definitions.call_types,
            )
            if number not in self.handles:
                self._list_references(number, process, types)
            own = rows[at]
            is_kept[at] = self._are_needed(number, own, types)
            _count_skipped(process, own[~is_kept[at]], types)
        return run._replace(rows=rows[is_kept])

    def _table(self, name: str) -> int:
        return self.tables.setdefault(name, _FIRST_TABLE + len(self.tables)) % 256

    def _list_references(
        self, number: int, process: ProcessState, types: dict[int, CallType]
    ) -> None:
        own = list(process.newest_first())
        tables = [np.array([self._table(table) for table, _ in own], np.uint64)]
        handles = [np.array([each.handle for _, each in own], np.uint64)]
        for table, packed in self.packing.handles_of(number):
            tables.append(np.full(len(packed), self._table(table), np.uint64))
            handles.append(packed)
        self.handles[number] = np.sort(hashed(np.concatenate(tables), np.concatenate(handles)))
        self.is_released[number] = np.zeros(len(self.handles[number]), np.bool_)
        mapped = sorted(each.handle for _, each in own if each.kind == "memory-mapping")
        self.mappings[number] = np.array(mapped, np.uint64)
        self.treatments[number] = np.full(_CALL_NUMBERS, _SKIPPED, np.uint8)
        for call, each in types.items():
            if each.kind in _KEPT_KINDS or each.action in ("reclaim", "find"):
                self.treatments[number][call % _CALL_NUMBERS] = _KEPT
            elif each.action == "release":
                self.treatments[number][call % _CALL_NUMBERS] = self._table(table_of(each))

    def _are_needed(
        self, number: int, rows: Records, types: dict[int, CallType]
    ) -> NDArray[np.bool_]:
        treatments = self.treatments[number][rows["call"]]
        # Failures are rare once folded, and one may say that the device is full.
        is_needed: NDArray[np.bool_] = (treatments == _KEPT) | (rows["result"] != 0)
        is_needed |= rows["flags"] & OWED != 0
        is_release = ~is_needed & (treatments >= _FIRST_TABLE)
        is_unmap = is_release & np.isin(
            rows["call"], [call for call, each in types.items() if each.kind == "memory-mapping"]
        )
        for at in np.flatnonzero(is_unmap & bool(len(self.mappings[number]))).tolist():
            mapped, start = self.mappings[number], rows["handle"][at]
            first, end = mapped.searchsorted([start, start + rows["size"][at]])
            if end > first:
                is_needed[at], self.mappings[number] = True, np.delete(mapped, slice(first, end))
        # A release that is flagged has no effect yet, and a folded one is of a brief pair.
        is_plain = is_release & ~is_unmap & (rows["flags"] == 0) & (rows["repeats"] == 1)
        releases = np.flatnonzero(is_plain)
        keys = hashed(treatments[releases].astype(np.uint64), rows["handle"][releases])
        known, is_released = self.handles[number], self.is_released[number]
        firsts, ends = known.searchsorted(keys), known.searchsorted(keys, "right")
        are_open = np.flatnonzero(ends > firsts)
        for at in are_open[~is_released[ends[are_open] - 1]].tolist():
            if len(left := np.flatnonzero(~is_released[firsts[at] : ends[at]])):
                is_released[firsts[at] + left[0]] = is_needed[releases[at]] = True
        return is_needed


def _count_skipped(process: ProcessState, rows: Records, types: dict[int, CallType]) -> None:
    counts = np.bincount(rows["call"], rows["repeats"]).astype(np.int64)
    for call in np.flatnonzero(counts).tolist():
        process.skipped_count += int(counts[call])
        if call in types:
            process.calls.setdefault(types[call], CallCount()).succeeded += int(counts[call])
