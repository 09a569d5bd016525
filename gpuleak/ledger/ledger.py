"""Applies a node's events, one after another."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from gpuleak.journal.events import (
    IN_GRAPH,
    NO_EFFECT,
    OWED,
    RETRIED,
    Call,
    CallRun,
    Charge,
    Event,
    MemoryReading,
    ProcessEnd,
    WorkReading,
)
from gpuleak.journal.segments import ROW
from gpuleak.ledger.failures import Failures, explain_failure
from gpuleak.ledger.holdings import HoldingKey, Holdings, Site
from gpuleak.ledger.packed.compiled import Stop
from gpuleak.ledger.packed.packing import Packing
from gpuleak.ledger.pool_blocks import POOL_BLOCK, PoolBlocks
from gpuleak.ledger.process import CallCount, ProcessState
from gpuleak.ledger.rules import RULES
from gpuleak.ledger.rules.census import mark_ownerless_imports, note_release
from gpuleak.ledger.rules.pools import record_graph_step
from gpuleak.ledger.samples import DeviceSamples
from gpuleak.ledger.state import LedgerState
from gpuleak.ledger.timeline import Timeline

CHARGE = "charge"
"""The kind of holding that follows a process which is watched without the hook."""

_NO_WORK = ("release", "reclaim", "find", "launch")
"""Actions that do not advance the work clock. The hook has counted a launch already."""
_MOST_MISSES = 32
"""After so many calls in a row that the store could not take, it is asked only once in so many."""
_OWNER_SEARCH_NS = 500_000_000
_DEATH_NOTICE_NS = 50_000_000
_DRIVER_CLEANUP_NS = 500_000_000
"""The driver takes a dead process's memory back in its own time."""


@dataclass
class Ledger:
    """Replays a node's events, and keeps what exists now and how that came about."""

    state: LedgerState = field(default_factory=LedgerState)
    timeline: Timeline = field(default_factory=Timeline)
    failures: Failures = field(default_factory=Failures)
    samples: dict[str, DeviceSamples] = field(default_factory=dict)
    pool_blocks: PoolBlocks = field(default_factory=PoolBlocks)
    latest_ns: int = 0
    is_attached: bool = False
    next_owner_search_ns: int = 0
    packing: Packing | None = None
    """There once a process has been busy."""

    @property
    def holdings(self) -> Holdings:
        return self.state.graph.holdings

    def apply(self, events: Iterable[Event]) -> None:
        for event in events:
            self.latest_ns = max(self.latest_ns, event.time_ns)
            if self.packing and (name := getattr(event, "process", None)):
                self.packing.behind.add(name)
            if isinstance(event, Call):
                self._apply_call(event)
            elif isinstance(event, CallRun):
                self._apply_run(event)
            elif isinstance(event, MemoryReading):
                self._apply_reading(event)
            elif isinstance(event, WorkReading):
                self.holdings.clock(event.process).advance_to(event.launch_count)
                if event.is_last:
                    self._milestone(event.time_ns)
            elif isinstance(event, Charge):
                self._apply_charge(event)
            elif event.has_detached:
                self.state.process(event.process).has_left = True
                self._milestone(event.time_ns)
            else:
                self._end_process(event)

    def finish(self) -> None:
        """Completes the timeline and the samples, after the last event."""
        self.timeline.add_moment(self.holdings, self.latest_ns)
        for device in self.samples.values():
            device.finish()

    @contextlib.contextmanager
    def as_if_finished(self) -> Iterator["Ledger"]:
        """A finished ledger to read, after which this one goes on. The two share their state."""
        with contextlib.ExitStack() as stack:
            for device in self.samples.values():
                stack.enter_context(device.as_if_finished())
            yield replace(self, timeline=self.timeline.until(self.holdings, self.latest_ns))

    def _device(self, uuid: str) -> DeviceSamples:
        if uuid not in self.samples:
            self.samples[uuid] = DeviceSamples()
        return self.samples[uuid]

    def _milestone(self, time_ns: int) -> None:
        self.timeline.add_moment(self.holdings, time_ns, is_milestone=True)

    def _apply_reading(self, reading: MemoryReading) -> None:
        ledger_bytes = self.holdings.device_bytes.get(reading.device, 0)
        sample = self._device(reading.device).add(reading, ledger_bytes)
        self.timeline.add_sample(self.holdings, sample)
        if self.state.earlier_imports and reading.time_ns > self.next_owner_search_ns:
            readings = [each.recent[-1].reading for each in self.samples.values() if each.recent]
            users = {e for each in readings for e in each.users}
            packed_sizes = self.packing.owned_sizes if self.packing else set
            if mark_ownerless_imports(self.state, users, packed_sizes):
                self.next_owner_search_ns = reading.time_ns + _OWNER_SEARCH_NS

    def _apply_charge(self, charge: Charge) -> None:
        site = Site(charge.process, 0)
        key = HoldingKey(CHARGE, "charged", "device", charge.device, False, site)
        if charge.size_bytes or key in self.holdings.by_key:
            holding = self.holdings.find(key)
            if charge.size_bytes != holding.size_bytes:
                change_bytes = charge.size_bytes - holding.size_bytes
                self.holdings.adjust(holding, 1 - holding.count, change_bytes)
            process = self.state.process(charge.process)
            process.first_context_ns.setdefault(charge.device, charge.time_ns)

    def packing_for(self, run: CallRun) -> Packing:
        self.packing = self.packing or Packing(self.state)
        self.packing.admit(run)
        return self.packing

    def _apply_run(self, run: CallRun) -> None:
        """Lets the store repeat the steps that it knows, and applies the other calls singly."""
        packing, rows, timeline, stop = self.packing_for(run), run.rows, self.timeline, Stop()
        address, at, count, misses = rows.ctypes.data, 0, len(rows), 0
        while at < count:
            until_moment = timeline.next_moment_at - timeline.call_count
            if taken := packing.replay(address + at * ROW.itemsize, count - at, until_moment, stop):
                at, misses = at + taken, 0
                self.latest_ns = max(self.latest_ns, time_ns := rows.item(at - 1)[-3])
                for device, changing_ns in packing.settle().items():
                    self._device(device).mark_unsettled(*changing_ns)
                timeline.after_call(self.holdings, time_ns, taken)
            if at < count and not stop.is_moment_due:
                self._apply_row(packing, run, rows[at : at + 1].tolist()[0], stop)
                at, misses = at + 1, 0 if stop.is_unknown_step else misses + 1
            if misses >= _MOST_MISSES:
                unasked = rows[at : at + _MOST_MISSES].tolist()
                self.apply(each for row in unasked for each in run.decode(row))
                at += len(unasked)

    def _apply_row(self, packing: Packing, run: CallRun, row: tuple[int, ...], stop: Stop) -> None:
        events, number = run.decode(row), row[-1]
        if not events or not isinstance(call := events[0], Call):
            self.apply(events)
        elif stop.is_unknown_step:
            with packing.learning(call, stop):
                self.apply(events)
        else:
            self.apply(events)
            # During a census, every release has to be noted.
            has_census = self.is_attached and not self.state.process(call.process).attached_ns
            if (number, row[0]) not in packing.roles and not has_census:
                packing.allow(number, row[0], call.type)

    def _sweeping(
        self, process: str, how: str, stack: int = 0
    ) -> contextlib.AbstractContextManager[None]:
        return (
            self.packing.sweeping(process, how, stack) if self.packing else contextlib.nullcontext()
        )

    def _apply_call(self, call: Call) -> None:
        process = self.state.process(call.process)
        if self.packing:
            self.packing.unpack_for(call)
            may_ask = call.result or self.is_attached or call.type.kind == "memory-mapping"
            if call.type.action == "release" and may_ask:
                self.packing.recall_release(call)
        clock = self.state.graph.holdings.clock(call.process)
        if call.launch_count not in (0, clock.launch_count):
            clock.advance_to_low_bits(call.launch_count)
        if call.type.kind == "mark":
            self.count_mark(call.process, call.type.name, call.time_ns)
            return
        if call.type.kind == POOL_BLOCK:
            self._apply_to_pool(process, call)
            return
        count = process.calls.get(call.type) or process.calls.setdefault(call.type, CallCount())
        if call.result:
            count.failed += call.repeats
            evidence = explain_failure(self.state, call)
            if self.failures.add(call, evidence) and call.ran_out_of_memory:
                self._milestone(call.time_ns)
            return
        count.succeeded += call.repeats
        if call.type.kind == "phase":
            self._enter_phase(process, call)
        elif not call.flags & NO_EFFECT:
            if call.type.action not in _NO_WORK:
                clock.total += call.repeats
            self._apply_rule(process, call)

    def _apply_to_pool(self, process: ProcessState, call: Call) -> None:
        """A flush ends with its pool's total, and no moment is taken in the middle of one."""
        self.pool_blocks.apply(self.holdings, process, call)
        if call.type.action not in ("total", "acquire"):
            return
        count = process.calls.setdefault(call.type._replace(action="acquire"), CallCount())
        if call.result:
            count.failed += 1
            if self.failures.add(call._replace(device=self.pool_blocks.pool_of(call).device), None):
                self._milestone(call.time_ns)
        else:
            count.succeeded += call.detail
            self.holdings.clock(call.process).total += call.detail
            self.timeline.after_call(self.holdings, call.time_ns, max(call.detail, 1))

    def _apply_rule(self, process: ProcessState, call: Call) -> None:
        kind, action = call.type.kind, call.type.action
        if call.flags & RETRIED:
            process.retried_count += 1
        if self.is_attached and action == "release" and not call.flags & OWED:
            note_release(self.state, call)
        holdings = self.state.graph.holdings
        holdings.device_changes.clear()
        rule = record_graph_step if call.flags & IN_GRAPH else RULES.get((kind, action))
        if call.repeats > 1 and action == "release":
            self.state.count_repeats(call)
        if kind == "context" and action == "release" and rule:
            with self._sweeping(call.process, "context", call.stack):
                rule(self.state, call)
        # What it seems to release again may have been made in a call that was skipped.
        elif rule and (evidence := rule(self.state, call)) and not process.skipped_count:
            self.failures.add(call, evidence)
        if call.repeats > 1 and action in ("acquire", "retain") and kind != "context":
            self.state.count_repeats(call)
        for device, change_bytes in holdings.device_changes.items():
            if device and change_bytes:
                self._device(device).mark_unsettled(call.enter_ns, call.exit_ns)
        if self.state.unsized_changes:
            self._expect_overhead(call.enter_ns, call.exit_ns)
        if kind == "context" and action == "change" and call.device:
            self._device(call.device).mark_unsettled(call.enter_ns, call.exit_ns)
            self._device(call.device).expect_overhead(None)
        if action in ("acquire", "import") and kind != "context":
            process.last_acquire_ns = call.time_ns
        # Any call may be the first sign of a context, if its making was not seen.
        if call.device and action != "release" and call.device not in process.first_context_ns:
            process.first_context_ns[call.device] = call.time_ns
            self._milestone(call.time_ns)
        if action != "find":
            self.timeline.after_call(holdings, call.time_ns, call.repeats)

    def _expect_overhead(self, from_ns: int, until_ns: int) -> None:
        for holding, change in self.state.unsized_changes:
            if holding.key.device:
                self._device(holding.key.device).mark_unsettled(from_ns, until_ns)
                self._device(holding.key.device).expect_overhead(holding, change)
        self.state.unsized_changes.clear()

    def count_mark(self, process: str, name: str, time_ns: int) -> None:
        """Counts a mark as a holding that only grows, to share the timeline and its thinning."""
        key = HoldingKey("mark", name, "none", None, False, Site(process, 0))
        holding = self.holdings.find(key)
        self.holdings.adjust(holding, 1, 0)
        if holding.count == 2:
            self._milestone(time_ns)
        self.timeline.after_call(self.holdings, time_ns)

    def forget_history(self, now_ns: int) -> None:
        """Starts a new timeline from what is held now."""
        self.timeline, self.failures = Timeline(), Failures()
        for holding in self.holdings.by_key.values():
            holding.peak_count, holding.peak_bytes = holding.count, holding.size_bytes
            holding.endings.clear()
            holding.forget_extremes()
        self.holdings.changed = {each: None for each in self.holdings.by_key.values() if each.count}
        self.holdings.moved_clocks = dict(self.holdings.clocks)
        self._milestone(now_ns)

    def _enter_phase(self, process: ProcessState, call: Call) -> None:
        if call.type.action == "start-work" and process.work_start_ns is None:
            process.work_start_ns = call.time_ns
        elif call.type.action == "shut-down" and process.shutdown_ns is None:
            process.shutdown_ns = call.time_ns
            # What the last calls changed belongs to the work, which ends just before this call.
            self._milestone(call.time_ns - 1)
            return
        elif call.type.action == "find":
            process.attached_ns, process.has_whole_census = call.time_ns, bool(call.handle)
            process.released_in_census.clear()
        self._milestone(call.time_ns)

    def _end_process(self, end: ProcessEnd) -> None:
        process = self.state.process(end.process)
        process.end_ns, process.exit_ns = end.time_ns, end.exit_ns or None
        self._milestone(end.time_ns)
        with self._sweeping(end.process, "exit"):
            for table, reference in process.newest_first():
                self.state.release(table, reference, "exit", 0)
        self.pool_blocks.end_process(self.holdings, end.process)
        self._expect_overhead(end.time_ns, end.time_ns)
        process.released.clear()
        for uuid in process.first_context_ns:
            from_ns = end.exit_ns or end.time_ns - _DEATH_NOTICE_NS
            self._device(uuid).mark_unsettled(from_ns, end.time_ns + _DRIVER_CLEANUP_NS)
            self._device(uuid).expect_overhead(None)
        self._milestone(end.time_ns)
