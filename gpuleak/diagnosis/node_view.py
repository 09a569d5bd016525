"""One node of a trace, prepared for questions."""

import bisect
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property

import numpy as np

from gpuleak.diagnosis.displacement import Displacement
from gpuleak.diagnosis.model import ProcessName, StackFrame
from gpuleak.diagnosis.selection import Selection, iteration_mark, time_of_mark
from gpuleak.diagnosis.series import Figures, Series, pack, sum_series
from gpuleak.diagnosis.stacks.libraries import library_of_module
from gpuleak.diagnosis.stacks.reading import StackReading, Stacks
from gpuleak.system.vendors import Vendor, first_vendor, vendor_named
from gpuleak.trace.model import Failure, Holding, Node, Process, Site, Trace

_STATES_ON_ARRIVAL = ("private", "shared", "unowned", "open", "unused", "retained", "delegated")
_MOST_CACHED_MOMENTS = 1 << 13
"""Of all the series that a node keeps at a time."""


class NodeView:
    """Answers questions about one node's holdings and work, within a selection.

    A process, a stack and a moment are indexes into the trace's tables.
    """

    def __init__(self, trace: Trace, node: Node, stacks: Stacks, selection: Selection) -> None:
        self.trace = trace
        self.node = node
        self.stacks = stacks
        self.vendor = first_vendor(each.vendor for each in node.devices)
        self.times_ns = np.array(node.moments_ns, dtype=np.int64)
        self._names = [ProcessName(node.host, e.pid, e.rank, e.name) for e in node.processes]
        self.zeros = np.zeros_like(self.times_ns)
        self.selection = selection
        self.from_ns, self.to_ns = selection.window_ns(node)
        self._packed: dict[int, tuple[Holding, bytes]] = {}
        """By the holding's id, which no other gets while it is kept here."""
        self._sums: dict[tuple[int, ...], Series] = {}
        self.displacement = Displacement(self)
        self.mark = iteration_mark(node)
        self.iterations = self.series([self.mark]).counts if self.mark else self.zeros
        # The first iteration is warm-up.
        self._warm_ns = time_of_mark(node, self.mark, 2) if self.mark else 0
        self._arrivals: dict[int, list[Holding]] = defaultdict(list)
        self._work: dict[int, Figures] = {}
        self._work_ends_ns = [_work_end_ns(each, self.to_ns) for each in node.processes]
        self._kept_events: dict[int, Figures] = {}
        self._by_state: dict[tuple[str, str], list[Holding]] = defaultdict(list)
        for holding in node.holdings:
            if selection.has_holding(node, holding):
                self._by_state[holding.kind, holding.state].append(holding)
            if holding.state in _STATES_ON_ARRIVAL and holding.kind != "mark":
                self._arrivals[holding.holder.process].append(holding)

    @cached_property
    def times_s(self) -> list[float]:
        return [each / 1e9 for each in self.node.moments_ns]

    def vendor_of(self, holding: Holding) -> Vendor:
        if holding.device is None:
            return self.vendor
        return vendor_named(self.node.devices[holding.device].vendor)

    def holdings_of(self, kind: str, state: str) -> list[Holding]:
        """The selected holdings of one kind and state."""
        return self._by_state.get((kind, state), [])

    @property
    def selected_holdings(self) -> list[Holding]:
        return [each for holdings in self._by_state.values() for each in holdings]

    def series(self, holdings: Iterable[Holding]) -> Series:
        """The holdings' totals at each moment."""
        holdings = list(holdings)
        # One question often follows another about the same holdings.
        key = tuple(map(id, holdings))
        if key not in self._sums:
            if len(self._sums) * len(self.zeros) > _MOST_CACHED_MOMENTS:
                self._sums.clear()
            for each in holdings:
                if id(each) not in self._packed:
                    self._packed[id(each)] = each, pack(each)
            packed = [self._packed[each][1] for each in key]
            self._sums[key] = sum_series(packed, len(self.zeros))
        return self._sums[key]

    def has_let_go(self, holdings: Sequence[Holding]) -> bool:
        """Whether all their references have been released by the end of the trace."""
        is_empty = not any(each.levels[-1].count for each in holdings if each.levels)
        return is_empty and any(each.endings for each in holdings)

    def moment_at(self, time_ns: int) -> int:
        """The last moment at or before a time."""
        return max(bisect.bisect(self.node.moments_ns, time_ns) - 1, 0)

    def work_start_ns(self, process: int) -> int:
        """When a process's start-up and warm-up are over, or the selection starts."""
        each = self.node.processes[process]
        started_ns = max(each.work_start_ns or 0, each.attached_ns or 0)
        return max(started_ns, self.from_ns if self.selection.start else self._warm_ns)

    def is_selected(self, failure: Failure) -> bool:
        calls = (
            each for each in failure.examples if self.selection.has_device(self.node, each.device)
        )
        # Only the first few times are kept, so the rest may lie anywhere after them.
        has_more = failure.count > len(failure.examples)
        return self.selection.has_process(self.node, failure.site.process) and any(
            each.time_ns <= self.to_ns and (has_more or each.time_ns >= self.from_ns)
            for each in calls
        )

    @property
    def failures(self) -> list[Failure]:
        return list(filter(self.is_selected, self.node.failures))

    @cached_property
    def ran_out_of_memory(self) -> bool:
        """Other failures say nothing of a job: a real driver refuses some calls at every exit."""
        return any(each.out_of_memory for each in self.failures)

    def work_end_ns(self, process: int) -> int:
        """When a process's work ends.

        That is just before shutdown, exit or death, or before the hook stopped seeing its calls.
        """
        return self._work_ends_ns[process]

    def work_end(self, process: int) -> int:
        """The last moment of a process's work."""
        return self.moment_at(self._work_ends_ns[process])

    def working_moments(self, process: int) -> range:
        """The moments of a process's work, from the end of start-up or the selection's start."""
        each = self.node.processes[process]
        start_ns = max(each.start_ns, each.work_start_ns or 0, each.attached_ns or 0, self.from_ns)
        start = bisect.bisect_left(self.node.moments_ns, start_ns)
        return range(start, self.work_end(process) + 1)

    def counts_work(self, process: int) -> bool:
        """Whether a process's launches were counted."""
        return self.node.processes[process].launch_count is not None

    def work(self, processes: Iterable[int]) -> Figures:
        """What these processes have done so far, at each moment."""
        total = np.zeros(len(self.times_ns), dtype=np.int64)
        for process in processes:
            if process not in self._work:
                self._work[process] = self._work_of(process)
            total += self._work[process]
        return total

    def work_beside_events(self, processes: Collection[int]) -> Figures:
        """Like `work`, without the events that were kept.

        PyTorch makes one to free each pinned buffer.
        """
        counted = list(filter(self.counts_work, processes))
        for process in counted:
            if process not in self._kept_events:
                events = (each for each in self._arrivals[process] if each.kind == "event")
                self._kept_events[process] = np.maximum.accumulate(self.series(events).counts)
        kept = sum(self._kept_events[process] for process in counted)
        work: Figures = np.maximum.accumulate(self.work(processes) - kept)
        return work

    def _work_of(self, process: int) -> Figures:
        # Traces of release 0.2 have only the references that the process made.
        each = self.node.processes[process]
        if not each.work:
            return self.series(self._arrivals[process]).entered
        gains = np.zeros(len(self.times_ns), dtype=np.int64)
        gains[each.first_work : each.first_work + len(each.work)] = each.work
        # A damaged trace's figures must not overflow when they are added up.
        return np.minimum(gains, 2**40).cumsum()

    def last_work_ns(self, process: int) -> int:
        """When a process last did any work."""
        work = self.work([process])[: self.work_end(process) + 1]
        return int(self.times_ns[np.searchsorted(work, work[-1])])

    def main_stack(self, holdings: Iterable[Holding]) -> StackReading:
        """The holder's stack with the most references.

        A line's first run often takes another way through a library, such as JAX's compiler.
        """
        return self.stacks[max(holdings, key=lambda each: each.peak_count).holder.stack]

    def own_frames(self, stack: int) -> tuple[StackFrame, ...]:
        """The user's own frames in a stack, outwards from the one that a report names."""
        return self.stacks[stack].own_frames

    def name(self, process: int) -> ProcessName:
        return self._names[process]

    def library_version(self, process: int, name: str) -> str | None:
        for index in self.node.processes[process].modules:
            module = self.trace.modules[index]
            library = library_of_module(module.path)
            if module.version and library and library.name == name:
                return module.version
        return None

    def owner_site(self, holding: Holding) -> tuple[Site, str | None] | None:
        """The owner's site that a report names, and what the owner did there.

        PyTorch exports in a queue's own thread, so the user's only line may be the making.
        """
        if holding.owner is None:
            return None
        if holding.made and self.stacks[holding.owner.stack].site is None:
            return holding.made, "allocate"
        return holding.owner, holding.owner_role


def _work_end_ns(process: Process, latest_ns: int) -> int:
    ends = (process.shutdown_ns, process.stopped_recording_ns, process.exit_ns, process.end_ns)
    return min([latest_ns, *(end - 1 for end in ends if end is not None)])
