"""The calls of busy processes, which stay in arrays until the ledger needs one alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gpuleak.journal.events import CallRun, Event, ProcessEnd, WorkReading
from gpuleak.journal.process import ProcessJournal
from gpuleak.journal.segments import ROW, Records

_LONGEST_RUN = 8192
"""The reducer looks up from its work between two runs."""
_WORDS = ROW.itemsize // 8


def _rows_of(words: NDArray[np.uint64]) -> Records:
    return words.reshape(-1).view(ROW)


@dataclass
class BulkCalls:
    """The calls that were read and must wait, since something still unread may come before them."""

    parts: list[bytes | bytearray]

    def add(
        self,
        process: int,
        records: Records,
        repeats: NDArray[np.int64],
        times_ns: NDArray[np.int64],
    ) -> None:
        # As plain words, which numpy copies many times faster than fields.
        self.parts.append(part := bytearray(len(records) * ROW.itemsize))
        words = np.frombuffer(part, np.uint64).reshape(-1, _WORDS)
        words[:, :8] = records.view(np.uint64).reshape(-1, 8)
        rows = _rows_of(words)
        rows["time_ns"], rows["repeats"], rows["process"] = times_ns, repeats, process

    def merged_into(
        self, events: list[Event], until_ns: int | None, journals: Sequence[ProcessJournal]
    ) -> list[Event]:
        """The events, with the calls up to that time between them."""
        if not self.parts:
            return events
        joined = bytearray()
        self.parts.reverse()
        while self.parts:
            joined += self.parts.pop()
        words = np.frombuffer(joined, np.uint64).reshape(-1, _WORDS)
        times_ns = _rows_of(words)["time_ns"]
        order = np.argsort(times_ns, kind="stable")
        times_ns = times_ns[order]
        count = len(order) if until_ns is None else times_ns.searchsorted(until_ns, "right")
        if count < len(order):
            self.parts.append(words.take(order[count:], axis=0).tobytes())
        rows = _rows_of(words.take(order[:count], axis=0))
        # At equal times a process's end follows its calls, and anything else comes first.
        cuts = times_ns[:count].searchsorted([each.time_ns + _is_end(each) for each in events])
        merged: list[Event] = []
        first = 0
        for event, cut in zip(events, cuts.tolist(), strict=True):
            if cut > first:
                merged += _runs(rows[first:cut], journals)
                first = cut
            merged.append(event)
        merged += _runs(rows[first:], journals)
        return merged


def _is_end(event: Event) -> bool:
    return isinstance(event, ProcessEnd) or (isinstance(event, WorkReading) and event.is_last)


def _runs(rows: Records, journals: Sequence[ProcessJournal]) -> Iterator[CallRun]:
    for first in range(0, len(rows), _LONGEST_RUN):
        run = rows[first : first + _LONGEST_RUN]
        yield CallRun(int(run["time_ns"][0]), run, journals)
