"""Moves references between the store and the ledger, so that each call finds what it needs."""

import contextlib
import ctypes
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from gpuleak.journal.events import Call, CallRun, CallType
from gpuleak.ledger.graph import Role
from gpuleak.ledger.holdings import Ending
from gpuleak.ledger.packed import compiled
from gpuleak.ledger.packed.compiled import Node, Release, Stop, Store, require
from gpuleak.ledger.packed.shapes import EVENTS, Shape, Unpacked, unpack
from gpuleak.ledger.packed.steps import Cause, Steps
from gpuleak.ledger.process import ADDRESSED, Released, table_of
from gpuleak.ledger.state import LedgerState

_ROLES = {
    ("device-memory", "acquire"): compiled.ALLOCATE,
    ("device-memory", "release"): compiled.RELEASE_ADDRESS,
    ("ipc-mapping", "export"): compiled.EXPORT,
    ("ipc-mapping", "acquire"): compiled.OPEN,
    ("ipc-mapping", "release"): compiled.RELEASE_ADDRESS,
    ("event", "acquire"): compiled.CREATE_EVENT,
    ("event", "release"): compiled.RELEASE_EVENT,
}
"""The calls whose rules look at one buffer or event and nothing else, and how they name it."""
_TABLES = (ADDRESSED, EVENTS)


def _role_of(call: CallType) -> int:
    """0 for a call that always goes through its rule."""
    role = _ROLES.get((call.kind, call.action), 0)
    if role == compiled.EXPORT and call.may_keep_exports:
        return 0
    # The store keeps allocations that may share a block apart by their pages.
    return 0 if role == compiled.ALLOCATE and compiled.PAGE_BYTES % call.granule_bytes else role


@dataclass
class Packing:
    """A reference is either packed or the ledger's own, and stays its own once it is unpacked."""

    ledger: LedgerState
    steps: Steps = field(default_factory=lambda: Steps(Store(), {}))
    names: dict[int, str] = field(default_factory=dict)
    """Of the busy processes, by their numbers. A dead one's clock still counts for its holders."""
    counts_work: dict[int, bool] = field(default_factory=dict)
    roles: dict[tuple[int, int], int] = field(default_factory=dict)
    """By process and call number, for the calls that have been seen."""
    behind: set[str] = field(default_factory=set)
    """The processes that events have concerned since the store last heard of them."""

    def admit(self, run: CallRun) -> None:
        """Takes in the processes that have become busy."""
        for number in range(len(self.steps.processes) + 1, len(run.journals) + 1):
            journal = run.journals[number - 1]
            self.steps.processes[journal.name], self.names[number] = number, journal.name
            self.counts_work[number] = journal.definitions.counts_work
            process = self.ledger.process(journal.name)
            process.changes = [(*key, len(each)) for key, each in process.references.items()]
            self.behind.add(journal.name)
        self._update_store()

    def _update_store(self) -> None:
        store, clocks = self.steps.store, self.ledger.graph.holdings.clocks
        for name in self.behind:
            if (number := self.steps.processes.get(name, 0)) not in self.names:
                continue
            process, clock = self.ledger.processes[name], clocks.get(name)
            work = (clock.total, clock.launch_count) if clock else (0, 0)
            has_shut_down = process.shutdown_ns is not None
            require(store.set_process(number, *work, self.counts_work[number], has_shut_down))
            for table, handle, change in process.changes or ():
                if table in _TABLES:
                    store.count_unpacked(2 * number + _TABLES.index(table), handle, change)
            process.changes = []
        self.behind.clear()

    def replay(self, address: int, count: int, until_moment: int, stop: Stop) -> int:
        """Takes known steps on the rows at an address, and returns how many. `settle` follows."""
        if self.behind:
            self._update_store()
        has_changed = bool(self.ledger.graph.holdings.changed)
        taken: int = self.steps.store.replay(
            address, count, until_moment, has_changed, ctypes.byref(stop)
        )
        return taken

    def settle(self) -> dict[str, tuple[int, int]]:
        return self.steps.settle(self.ledger, self.names)

    def allow(self, process: int, number: int, call: CallType) -> None:
        """Lets the store take on a process's calls of one type, if it can."""
        self.roles[process, number] = role = _role_of(call)
        self.steps.store.set_role(process, number, role)

    def _unpack(self, ring: int) -> tuple[Shape, Unpacked]:
        nodes = (Node * compiled.MOST_NODES)()
        count = self.steps.store.take(ring, nodes)
        shape = self.steps.shapes[nodes[0].shape]
        self.behind.update(each.site.process for each in shape.members)
        return shape, unpack(self.ledger, shape, nodes[:count])

    def unpack_for(self, call: Call) -> None:
        """Gives the ledger all that a call's rule, or the explanation of its failure, may ask."""
        store, number = self.steps.store, self.steps.processes.get(call.process, 0)
        while ring := store.find_named(number, call.handle, call.related):
            self._unpack(ring)

    def recall_release(self, call: Call) -> None:
        """Tells the ledger of an earlier release of a call's handle. That is a long search."""
        number, table = self.steps.processes.get(call.process), table_of(call.type)
        if not number or table not in _TABLES:
            return
        if self.ledger.processes[call.process].get(table, call.handle):
            return
        self._update_store()
        self.behind.add(call.process)
        space = 2 * number + _TABLES.index(table)
        if self.steps.store.last_release(space, call.handle, ctypes.byref(found := Release())):
            shape = self.steps.shapes[found.shape]
            member = shape.members[found.position - shape.first_position]
            how = "context" if found.was_swept else "call"
            released = Released(member.reference(call.handle, 0, None), how, found.stack)
            self.ledger.processes[call.process].remember(table, released)

    @contextlib.contextmanager
    def learning(self, call: Call, stop: Stop) -> Iterator[None]:
        """Watches the ledger apply a call, at which the store stopped for want of a step."""
        before, example = self._unpack(stop.ring) if stop.ring else (Shape(None, ()), None)
        yield
        process = self.ledger.processes[call.process]
        if call.type.action == "acquire" and (new := process.get(table_of(call.type), call.handle)):
            example = example or Unpacked(new.allocation, [], call.type.granule_bytes)
            example.references.append(new)
        # Half of the shapes are kept for sweeps.
        if example and self.steps.has_room_for(len(self.steps.shapes)):
            changes = self.ledger.graph.holdings.device_changes
            devices = tuple(each for each in changes if each and changes[each])
            ending = Ending("call", call.stack, process.shutdown_ns is not None)
            self.steps.forget_if_full()
            cause = Cause(call.process, call.type, ending, devices)
            self.steps.learn(stop.situation, before, example, cause)

    @contextlib.contextmanager
    def sweeping(self, process: str, how: str, stack: int) -> Iterator[None]:
        """Watches the ledger end many of a process's references, and ends the packed ones alike."""
        if process not in self.steps.processes:
            yield
            return
        while not self.steps.has_room_for(len(rings := self._examples_in(process))) and rings:
            for ring in rings.values():
                self._unpack(ring)
        examples = {number: self._unpack(ring) for number, ring in rings.items()}
        yield
        ending = Ending(how, stack, self.ledger.processes[process].shutdown_ns is not None)
        step_by_shape = (ctypes.c_uint32 * (len(self.steps.shapes) + len(examples)))()
        self.steps.forget_if_full()
        for number, (before, example) in examples.items():
            if example.shape() != before:
                cause = Cause(process, None, ending)
                step_by_shape[number] = self.steps.learn(None, before, example, cause)
        self.behind.add(process)
        self._update_store()
        self.steps.store.sweep(step_by_shape, stack)
        self.settle()

    def _examples_in(self, process: str) -> dict[int, int]:
        """A ring of each shape in which the process has a reference."""
        shapes = self.steps.shapes
        self.steps.store.find_examples(rings := (ctypes.c_uint32 * len(shapes))())
        return {
            number: ring
            for number, ring in enumerate(rings)
            if ring and any(each.site.process == process for each in shapes[number].members)
        }

    def owned_sizes(self) -> set[int]:
        """The sizes of the packed allocations that their owners still have."""
        shapes, nodes = self.steps.shapes, self.steps.store.nodes()
        owned = [n for n, e in enumerate(shapes) if e.members and e.members[0].role is Role.OWNS]
        owners = nodes["next"][np.isin(nodes["shape"], owned)]
        return set(np.unique(nodes["size"][owners]).tolist())

    def handles_of(self, process: int) -> Iterator[tuple[str, NDArray[np.uint64]]]:
        """A process's packed handles, by table."""
        nodes = self.steps.store.nodes()
        for at, table in enumerate(_TABLES):
            is_own = (nodes["space"] == 2 * process + at) & (nodes["shape"] != compiled.UNPACKED)
            yield table, nodes["handle"][is_own]
