"""Merges a node's journals and samples into one stream, in time order."""

import bisect
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from gpuleak.journal.bulk_calls import BulkCalls
from gpuleak.journal.events import Charge, Event, MemoryReading, ProcessEnd, WorkReading
from gpuleak.journal.process import BACKDATING_NS, ProcessJournal
from gpuleak.journal.sampler_log import SamplerLog
from gpuleak.journal.segments import Fold, Records, unfolded
from gpuleak.sampler.node_log import Launches, Reading
from gpuleak.system.journal_folder import JournalFolder, Run
from gpuleak.system.journal_status import Identity, parse_identity, read_status

END_OF_TIME_NS = 2**63 - 1
_WRITING_NS = 250_000_000
"""How long a thread may take from reading the clock to finishing its record."""
BUSY_CALLS = 4096
"""From this many on, a process's calls stay in arrays."""
_MOST_BUSY = 32_000
"""The ledger's compiled part numbers them in 15 bits."""

_time = itemgetter(0)


@dataclass
class NodeJournals:
    """Reads a node's journals. It keeps its place in each, so that a checkpoint resumes exactly."""

    run: Run
    processes: dict[str, ProcessJournal] = field(default_factory=dict)
    failed: dict[str, Identity] = field(default_factory=dict)
    unpublished: set[str] = field(default_factory=set)
    sampler: SamplerLog = field(default_factory=SamplerLog)
    was_deleted: bool = False
    early_events: list[Event] = field(default_factory=list)
    """Events that were read and must wait, since something still unread may come before them."""
    early_calls: BulkCalls = field(default_factory=lambda: BulkCalls([]))
    busy: list[ProcessJournal] = field(default_factory=list)
    uncharged_bytes: dict[str, int] = field(default_factory=dict)
    """For each device that the job had to itself at the last list of processes, what NVML charged
    to no one. Until the next list, the rest is taken to be the job's."""

    def read(
        self, folder: JournalFolder, now_ns: int | None, fold: Fold = unfolded
    ) -> Iterator[list[Event]]:
        """Yields batches of what is certain by now, or of everything if `now_ns` is None."""
        is_behind = True
        while is_behind:
            goal_ns = END_OF_TIME_NS if now_ns is None else now_ns - _WRITING_NS
            entries, has_more = self.sampler.read_more(folder.node_log)
            self._discover(folder, now_ns)
            if entries:
                self.early_events += self._split_by_owner(
                    e for e in entries if isinstance(e, Reading)
                )
                self.early_events += (
                    WorkReading(each.time_ns, *count)
                    for each in entries
                    if isinstance(each, Launches)
                    for count in each.counts.items()
                )
                self.early_events.sort(key=_time)
            limit_ns = min(goal_ns, self.sampler.latest_ns) if has_more else goal_ns
            horizon_ns = self._read_calls(folder, limit_ns, fold)
            is_behind = has_more or horizon_ns < goal_ns
            self.early_events.sort(key=_time)
            count, until_ns = len(self.early_events), None
            if horizon_ns < END_OF_TIME_NS:
                until_ns = horizon_ns - BACKDATING_NS
                count = bisect.bisect(self.early_events, until_ns, key=_time)
            batch, self.early_events = self.early_events[:count], self.early_events[count:]
            yield self.early_calls.merged_into(batch, until_ns, self.busy)

    def _discover(self, folder: JournalFolder, now_ns: int | None) -> None:
        try:
            names = set(os.listdir(folder.processes))
        except OSError:
            self.was_deleted = True
            return
        self.unpublished.clear()
        for name in sorted(names - self.processes.keys()):
            if (identity := parse_identity(name)) is None:
                continue
            if identity.failure:
                self.failed[name] = identity
            elif status := read_status(folder.processes / name):
                self.processes[name] = ProcessJournal(name, identity, status)
                self.processes[name].definitions.read_more(folder.processes / name)
            else:
                self.unpublished.add(name)
        for name, journal in self.processes.items():
            if journal.is_exhausted:
                continue
            self.was_deleted |= name not in names
            if name in self.sampler.deaths_ns:
                journal.end_ns = self.sampler.deaths_ns[name]
            elif journal.end_ns is None:
                journal.notice_end(folder.processes / name, now_ns or 0)

    def _read_calls(self, folder: JournalFolder, horizon_ns: int, fold: Fold) -> int:
        peeked = []
        for journal in self.processes.values():
            if not journal.is_exhausted:
                batches, limit_ns = journal.peek(folder.processes / journal.name)
                peeked.append((journal, batches, limit_ns))
                horizon_ns = horizon_ns if limit_ns is None else min(horizon_ns, limit_ns)
        so_far = self.early_events[: bisect.bisect(self.early_events, horizon_ns, key=_time)]
        readings = [each[:2] for each in so_far if isinstance(each, MemoryReading)]
        readings_ns = np.array(readings, np.int64).reshape(-1, 2)
        for journal, batches, limit_ns in peeked:
            taken = [journal.take(name, records, horizon_ns) for name, records in batches.items()]
            if taken:
                self._add_calls(journal, *journal.folded(taken, fold, readings_ns))
            is_all_read = limit_ns is None and sum(map(len, taken)) == sum(
                map(len, batches.values())
            )
            if is_all_read and journal.end_ns is not None:
                status = journal.status
                end_ns = max(journal.end_ns, journal.latest_ns, status.start_ns, status.exit_ns)
                if end_ns < horizon_ns or horizon_ns == END_OF_TIME_NS:
                    journal.end_ns, journal.is_exhausted = end_ns, True
                    self.early_events.append(
                        ProcessEnd(end_ns, journal.name, status.exit_ns, status.has_detached)
                    )
            self.early_events += journal.last_work()
        return horizon_ns

    def _add_calls(
        self,
        journal: ProcessJournal,
        records: Records,
        repeats: NDArray[np.int64],
        times_ns: NDArray[np.int64],
    ) -> None:
        is_busy = journal.taken_count >= BUSY_CALLS and len(self.busy) < _MOST_BUSY
        if is_busy and not journal.busy_number:
            self.busy.append(journal)
            journal.busy_number = len(self.busy)
        if journal.busy_number:
            self.early_calls.add(journal.busy_number, records, repeats, times_ns)
        else:
            columns = (records.tolist(), repeats.tolist(), times_ns.tolist())
            self.early_events += journal.decode(zip(*columns, strict=True))

    def most_unread_bytes(self, folder: JournalFolder) -> int:
        """The largest backlog of a process that is still adding to it."""
        running = (e for e in self.busy if e.end_ns is None and not e.status.stop_reason)
        return max((each.unread_bytes(folder.processes / each.name) for each in running), default=0)

    @property
    def vendors(self) -> list[str]:
        """Those of the devices that the job used, or else of the node's."""
        used = [name for e in self.processes.values() for name in e.definitions.vendors.values()]
        present = self.sampler.inventory.gpus if self.sampler.inventory else []
        return used or [each.vendor for each in present]

    def outer_pid(self, name: str) -> int | None:
        """What gpuleak and NVML call the process that has this journal."""
        journal = self.processes.get(name)
        if journal and journal.definitions.observed:
            return journal.definitions.observed[0]
        identity = journal.identity if journal else self.failed[name]
        is_local = identity.pid_namespace == self.run.pid_namespace
        return identity.pid if is_local else self.sampler.outer_pids.get(name)

    def names_by_pid(self) -> dict[int, str]:
        names = (*self.failed, *self.processes)
        return {pid: name for name in names if (pid := self.outer_pid(name))}

    def local_pids(self) -> set[int]:
        return set(self.names_by_pid())

    def _split_by_owner(self, readings: Iterable[Reading]) -> Iterator[MemoryReading | Charge]:
        ours = self.names_by_pid()
        observed = [
            (each.definitions.observed[0], each)
            for each in self.processes.values()
            if each.definitions.observed and not each.is_exhausted
        ]
        for each in readings:
            job_bytes = others_bytes = None
            users: tuple[str | None, ...] = (None,)
            if (charges := each.bytes_by_pid) is not None:
                job_bytes = sum(size for pid, size in charges.items() if pid in ours)
                others_bytes = sum(charges.values()) - job_bytes
                users = tuple(map(ours.get, charges))
                for pid, journal in observed:
                    if each.begin_ns >= journal.status.start_ns:
                        yield Charge(each.begin_ns, journal.name, each.uuid, charges.get(pid, 0))
                self.uncharged_bytes.pop(each.uuid, None)
                if job_bytes and not others_bytes:
                    self.uncharged_bytes[each.uuid] = each.used_bytes - job_bytes
            elif each.uuid in self.uncharged_bytes:
                job_bytes, others_bytes = (
                    max(each.used_bytes - self.uncharged_bytes[each.uuid], 0),
                    0,
                )
            figures = (each.used_bytes, job_bytes, others_bytes, each.is_steady)
            yield MemoryReading(
                each.begin_ns, each.end_ns, each.uuid, *figures, users if self.run.attached else ()
            )

    def discard_read_segments(self, folder: JournalFolder) -> None:
        """Deletes what has been read. Only after a checkpoint holds what it said."""
        self.sampler.discard_read_segments(folder.node_log)
        for name, journal in self.processes.items():
            if not journal.is_discarded:
                journal.discard_read_segments(folder.processes / name)
