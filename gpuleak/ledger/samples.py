"""Sets a device's readings beside the ledger, and measures the driver's overhead from them."""

import contextlib
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from gpuleak.journal.events import MemoryReading
from gpuleak.ledger.holdings import Holding

_LONGEST_CALL_NS = 30_000_000_000

OVERHEAD_WEIGHTS = {
    "context": 500_000,
    "array": 4000,
    "external-memory": 4000,
    "green-context": 4000,
    "module": 1000,
    "stream": 500,
    "executable-graph": 100,
    "pool": 1,
    "surface": 1,
    "texture": 1,
}
"""Rough costs in KiB. They only share out a measured change among the calls of one interval."""


@dataclass(slots=True, eq=False)
class Sample:
    """A reading of a device, with what the ledger held there at that time."""

    reading: MemoryReading
    ledger_bytes: int
    is_settled: bool
    """No call was changing the device's memory, so the reading and the ledger can be compared."""
    overhead_calls: dict[Holding | None, int]
    """Calls since the last sample that cost memory without stating a size."""
    overhead_bytes: int = 0


@dataclass
class DeviceSamples:
    """One device's recent samples.

    They stay open to correction: a call is known once it returns.
    """

    recent: deque[Sample] = field(default_factory=deque)
    busy_until_ns: int = 0
    new_overhead_calls: dict[Holding | None, int] = field(default_factory=dict)
    unmeasured_calls: dict[Holding | None, int] = field(default_factory=dict)
    knows_our_pids: bool = False
    last_residual_bytes: int | None = None
    overhead_bytes: int = 0
    has_skipped_a_dip: bool = False

    def add(self, reading: MemoryReading, ledger_bytes: int) -> Sample:
        is_settled = reading.is_steady and reading.time_ns > self.busy_until_ns
        sample = Sample(reading, ledger_bytes, is_settled, self.new_overhead_calls)
        self.new_overhead_calls = {}
        self.knows_our_pids |= bool(reading.job_bytes)
        self.recent.append(sample)
        while self.recent[0].reading.time_ns < reading.time_ns - _LONGEST_CALL_NS:
            self._measure(self.recent.popleft())
        return sample

    def mark_unsettled(self, from_ns: int, until_ns: int) -> None:
        """Marks the samples of a stretch in which the device's memory was changing."""
        self.busy_until_ns = max(self.busy_until_ns, until_ns)
        for sample in reversed(self.recent):
            if sample.reading.end_ns < from_ns:
                break
            sample.is_settled = False

    def expect_overhead(self, holding: Holding | None, change: int = 1) -> None:
        self.new_overhead_calls[holding] = self.new_overhead_calls.get(holding, 0) + change

    def finish(self) -> None:
        while self.recent:
            self._measure(self.recent.popleft())

    @contextlib.contextmanager
    def as_if_finished(self) -> Iterator[None]:
        """Measures the recent samples and then takes that back, since they may yet change."""
        samples = [(e, e.is_settled, e.overhead_calls, e.overhead_bytes) for e in self.recent]
        called = set(self.unmeasured_calls).union(*(each.overhead_calls for each in self.recent))
        holdings = [(e, e.overhead_bytes, e.peak_overhead_bytes) for e in called if e]
        copy = replace(self, recent=self.recent.copy(), unmeasured_calls={**self.unmeasured_calls})
        try:
            copy.finish()
            yield
        finally:
            for sample, is_settled, calls, overhead_bytes in samples:
                sample.is_settled, sample.overhead_calls = is_settled, calls
                sample.overhead_bytes = overhead_bytes
            for holding, overhead_bytes, peak_bytes in holdings:
                holding.overhead_bytes, holding.peak_overhead_bytes = overhead_bytes, peak_bytes

    def _measure(self, sample: Sample) -> None:
        """Finds the overhead: what appears between the settled samples around an unsized call."""
        for holding, count in sample.overhead_calls.items():
            self.unmeasured_calls[holding] = self.unmeasured_calls.get(holding, 0) + count
        sample.overhead_calls = {}
        if sample.is_settled:
            others_bytes = (sample.reading.others_bytes or 0) if self.knows_our_pids else 0
            residual_bytes = sample.reading.used_bytes - others_bytes - sample.ledger_bytes
            if any(self.unmeasured_calls.values()) and self.last_residual_bytes is not None:
                change_bytes = residual_bytes - self.last_residual_bytes
                self.has_skipped_a_dip = not self.has_skipped_a_dip and self._is_dip(change_bytes)
                if self.has_skipped_a_dip:
                    sample.is_settled = False
                else:
                    self._share_out(change_bytes)
            if sample.is_settled:
                self.unmeasured_calls = {}
                self.last_residual_bytes = residual_bytes
        sample.overhead_bytes = self.overhead_bytes

    def _is_dip(self, change_bytes: int) -> bool:
        """Whether a fall is only the driver freeing its own buffers, to enlarge them for a
        module."""
        calls = self.unmeasured_calls
        return change_bytes < 0 and None not in calls and min(calls.values()) >= 0

    def _share_out(self, change_bytes: int) -> None:
        self.overhead_bytes += change_bytes
        weights = {
            holding: abs(count) * OVERHEAD_WEIGHTS[holding.key.kind]
            for holding, count in self.unmeasured_calls.items()
            if holding and count * change_bytes > 0
        }
        # A limit that changed in the same interval may be the whole cause, unless a context is.
        if None in self.unmeasured_calls and all(each.key.kind != "context" for each in weights):
            return
        total = sum(weights.values())
        for holding, weight in weights.items():
            holding.overhead_bytes += change_bytes * weight // total
            holding.peak_overhead_bytes = max(holding.peak_overhead_bytes, holding.overhead_bytes)
