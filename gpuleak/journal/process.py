"""Follows one process's journal."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gpuleak.journal.definitions import Definitions
from gpuleak.journal.events import Call, WorkReading
from gpuleak.journal.segments import RECORD, Batch, Fold, Records, read_records
from gpuleak.system.journal_status import (
    Identity,
    Status,
    is_being_written,
    read_status,
    report_reduced,
)
from gpuleak.system.log import ignoring

BACKDATING_NS = 250_000_000
"""How far a release is moved towards its entry. One that blocks for longer frees at its end."""

_BATCH_RECORDS = 1 << 16


@dataclass
class ProcessJournal:
    """The reader's place in one process's journal, and what it knows of that process."""

    name: str
    identity: Identity
    status: Status
    definitions: Definitions = field(default_factory=Definitions)
    end_ns: int | None = None
    is_exhausted: bool = False
    """The process has ended and every record is read."""
    has_last_work: bool = False
    unreadable_records: int = 0
    latest_ns: int = 0
    read_counts: dict[str, int] = field(default_factory=dict)
    """For the segments that are still on disk."""
    discarded_bytes: int = 0
    discarded_count: int = 0
    last_discarded: int = 0
    """The highest number among those segments."""
    is_discarded: bool = False
    taken_count: int = 0
    next_times_ns: dict[str, int] = field(default_factory=dict)
    """For the segments that need no look yet: when the next record is, or 0 if none will come."""
    final_segments: list[str] = field(default_factory=list)
    busy_number: int = 0
    """Its number among the processes whose calls stay in arrays, or 0."""

    def notice_end(self, folder: Path, now_ns: int) -> None:
        """Checks whether the process has ended, for when the sampler has not said so."""
        if is_being_written(folder, self.identity, self.status):
            self.latest_ns = max(self.latest_ns, now_ns)
        else:
            self.end_ns = 0

    def peek(self, folder: Path) -> tuple[dict[str, Records], int | None]:
        """Unread records by segment, and the time past which more are waiting, if any are."""
        self.status = read_status(folder) or self.status
        batches: dict[str, Records] = {}
        limit_ns = None
        for name in self._unfinished_segments(folder):
            if (next_ns := self.next_times_ns.get(name)) is None:
                next_ns = self._look_ahead(folder, name)
            # Later segments of a backlog stay on disk until their time comes.
            if not next_ns or (limit_ns is not None and next_ns > limit_ns):
                continue
            del self.next_times_ns[name]
            with ignoring(OSError):
                first = self.read_counts[name]
                records = read_records(folder / name, first, _BATCH_RECORDS)
                if len(records):
                    batches[name] = records
                is_full = (first + len(records)) * RECORD.itemsize == (folder / name).stat().st_size
                if len(records) == _BATCH_RECORDS or (
                    is_full and len(records) > _BATCH_RECORDS // 4
                ):
                    last_ns = int(records["exit_ns"].max())
                    limit_ns = last_ns if limit_ns is None else min(limit_ns, last_ns)
        # After the records, because each definition is written before the first record to use it.
        self.definitions.read_more(folder)
        return batches, limit_ns

    def _unfinished_segments(self, folder: Path) -> list[str]:
        """The segments with records left to read. A process that has ended adds none,
        so its folder need not be listed again."""
        names = self.final_segments or _segment_names(folder)
        names = [name for name in names if self.next_times_ns.get(name) != 0]
        self.final_segments = [] if self.end_ns is None else names
        return names

    def _look_ahead(self, folder: Path, name: str) -> int:
        first = self.read_counts.setdefault(name, 0)
        with ignoring(OSError):
            if len(head := read_records(folder / name, first, 1)):
                self.next_times_ns[name] = max(int(head["exit_ns"][0]), 1)
            elif 0 < (folder / name).stat().st_size <= first * RECORD.itemsize:
                self.next_times_ns[name] = 0
        return self.next_times_ns.get(name, 0)

    def take(self, segment: str, records: Records, horizon_ns: int) -> Records:
        """Consumes the leading records up to the horizon."""
        exits = np.maximum.accumulate(records["exit_ns"])
        count = int(np.searchsorted(exits, horizon_ns, "right"))
        if count:
            self.read_counts[segment] += count
            self.latest_ns = max(self.latest_ns, int(exits[count - 1]))
        return records[:count]

    def folded(
        self, taken: list[Records], fold: Fold, readings_ns: NDArray[np.int64]
    ) -> tuple[Records, NDArray[np.int64], NDArray[np.int64]]:
        """The records that folding leaves, how many calls each stands for, and its time."""
        table = self.definitions.table
        # As plain bytes, which numpy joins many times faster than fields.
        joined = np.concatenate([each.view(np.uint8) for each in taken]).view(RECORD)
        types, out_of_memory = table.call_types, table.out_of_memory_results()
        records, repeats = fold(Batch(joined, types, self.taken_count, readings_ns, out_of_memory))
        self.taken_count += len(joined)
        releases = np.zeros(1 << 16, np.bool_)
        releases[table.release_numbers] = True
        enters, exits = records["enter_ns"], records["exit_ns"]
        is_early = releases[records["call"]] & (records["result"] == 0)
        times_ns = np.where(is_early, np.maximum(enters, exits - BACKDATING_NS), exits)
        # A damaged record has no time.
        return records, repeats, np.where((enters > 0) & (enters <= exits), times_ns, 0)

    def decode(self, timed: Iterable[tuple[tuple[int, ...], int, int]]) -> list[Call]:
        """Turns records into calls. Each comes with the two figures that `folded` gives it."""
        types, devices, name = self.definitions.call_types, self.definitions.devices, self.name
        calls, counts_work = [], self.definitions.counts_work
        for record, repeat, time_ns in timed:
            number, device, flags, result, stack, work = record[:6]
            if (call_type := types.get(number)) is None or not time_ns:
                self.unreadable_records += repeat
                continue
            if call_type.kind == "mark":
                call_type = self.definitions.marks.get(record[8], call_type)
            head = (time_ns, name, call_type, result, flags, devices.get(device), stack)
            error_class = self.definitions.class_of(call_type, result) if result else ""
            calls.append(Call._make(head + record[6:] + (repeat, work * counts_work, error_class)))
        return calls

    def last_work(self) -> list[WorkReading]:
        """The final reading of its work clock: once, as soon as it is known when it left off."""
        status = self.status
        ends = (status.stopped_ns, status.exit_ns, self.is_exhausted and self.end_ns)
        if self.has_last_work or not any(ends):
            return []
        self.has_last_work = True
        return [WorkReading(min(filter(None, ends)) - 1, self.name, status.launch_count, True)]

    def unread_bytes(self, folder: Path) -> int:
        """Roughly, since a segment has its full size from the start."""
        total = 0
        for name in _segment_names(folder):
            with ignoring(OSError):
                size_bytes = (folder / name).stat().st_size
                total += size_bytes - self.read_counts.get(name, 0) * RECORD.itemsize
        return total

    def missing_segments(self) -> int:
        numbers = [int(name[:8]) for name in self.read_counts]
        # A segment that could not be made leaves no file, and the status page says so.
        if self.status.stop_reason:
            return 0
        return max([self.last_discarded, *numbers]) - len(numbers) - self.discarded_count

    def discard_read_segments(self, folder: Path) -> None:
        self.is_discarded = self.is_exhausted
        for name in _segment_names(folder):
            with ignoring(OSError):
                size_bytes = (folder / name).stat().st_size
                read_bytes = self.read_counts.get(name, 0) * RECORD.itemsize
                if self.is_exhausted or 0 < size_bytes == read_bytes:
                    (folder / name).unlink()
                    self.next_times_ns.pop(name, None)
                    self.final_segments = [each for each in self.final_segments if each != name]
                    if self.read_counts.pop(name, None) is not None:
                        self.discarded_count += 1
                        self.last_discarded = max(self.last_discarded, int(name[:8]))
                    self.discarded_bytes += size_bytes
                    if not self.is_exhausted:
                        report_reduced(folder, self.discarded_bytes)


def _segment_names(folder: Path) -> list[str]:
    try:
        names = os.listdir(folder)
    except OSError:
        return []
    return sorted(name for name in names if name[8:] == ".calls" and name[:8].isdecimal())
