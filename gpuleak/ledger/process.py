"""One process's references, by the handles that it knows them by, and its milestones."""

import bisect
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from gpuleak.journal.events import Call, CallType
from gpuleak.ledger.graph import Block, Reference

ADDRESSED = "address"
"""The table of everything that has a device address and can be pointed into."""
EARLIER = "earlier"
"""The state of what a census found."""
_MOST_RELEASED = 4096


_ADDRESSED_KINDS = frozenset(
    [
        "device-memory",
        "managed-memory",
        "host-memory",
        "pool-memory",
        "pool-import",
        "ipc-mapping",
        "memory-mapping",
    ]
)


def table_of(call: CallType) -> str:
    """The table that a call's handle is in. Handles are unique within one,
    and one call may release anything in its table."""
    if call.kind in _ADDRESSED_KINDS:
        return ADDRESSED
    if call.kind in ("registration", "upper-registration"):
        return f"{call.library}-registration"
    return "memory-handle" if call.kind == "multicast" else call.kind


@dataclass(slots=True)
class CallCount:
    succeeded: int = 0
    failed: int = 0


@dataclass(slots=True)
class Balance:
    """A process's opens and closes of one kind."""

    opens: int = 0
    closes: int = 0
    closes_in_shutdown: int = 0


@dataclass(slots=True)
class Pool:
    """A stream-ordered pool on one device."""

    idle: Reference
    """Stands for the part of its reserve that is not in use."""
    reserved_bytes: int = 0
    used_bytes: int = 0


class Released(NamedTuple):
    """A reference that has ended, kept to explain a second release."""

    reference: Reference
    how: str
    stack: int


@dataclass
class ProcessState:
    """One process's references, its counts of calls, and the times of its phases."""

    references: dict[tuple[str, int], list[Reference]] = field(default_factory=dict)
    addresses: list[int] = field(default_factory=list)
    shared_blocks: dict[int, Block] = field(default_factory=dict)
    """Blocks with room for more allocations, by the number of their last granule."""
    registered: list[tuple[int, int, str]] = field(default_factory=list)
    """The start, end and table of each registration, in order."""
    pools: dict[tuple[str | None, int], Pool] = field(default_factory=dict)
    graph_steps: dict[int, list[Call]] = field(default_factory=dict)
    """The allocations and frees that a graph, or an executable graph, makes at each launch."""
    released: OrderedDict[tuple[str, int], Released] = field(default_factory=OrderedDict)
    balances: dict[str, Balance] = field(default_factory=dict)
    calls: dict[CallType, CallCount] = field(default_factory=dict)
    first_context_ns: dict[str, int] = field(default_factory=dict)
    work_start_ns: int | None = None
    shutdown_ns: int | None = None
    last_acquire_ns: int | None = None
    exit_ns: int | None = None
    end_ns: int | None = None
    attached_ns: int | None = None
    """When its census ended."""
    has_whole_census: bool = False
    has_left: bool = False
    """gpuleak has detached from it."""
    retried_count: int = 0
    ambiguous_closes: int = 0
    released_in_census: set[int] = field(default_factory=set)
    skipped_count: int = 0
    """Its calls that were only counted, because the reducer was too far behind."""
    changes: list[tuple[str, int, int]] | None = None
    """While some of its references may be packed: each table and handle that came or went here."""

    def index(self, table: str, reference: Reference) -> None:
        """Lets a reference be found by its handle."""
        siblings = self.references.setdefault((table, reference.handle), [])
        if table == ADDRESSED and not siblings:
            bisect.insort(self.addresses, reference.handle)
        siblings.append(reference)
        self.released.pop((table, reference.handle), None)
        if self.changes is not None:
            self.changes.append((table, reference.handle, 1))

    def put(self, table: str, reference: Reference) -> None:
        self.index(table, reference)
        if reference.kind not in self.balances:
            self.balances[reference.kind] = Balance()
        self.balances[reference.kind].opens += 1
        if reference.kind.endswith("registration"):
            bisect.insort(self.registered, _extent(table, reference))

    def get(self, table: str, handle: int) -> Reference | None:
        """The newest reference under a handle. Repeated opens share one."""
        siblings = self.references.get((table, handle))
        return siblings[-1] if siblings else None

    def pop(self, table: str, reference: Reference, how: str, stack: int) -> None:
        if how != "exit":
            self.count_closes(reference.kind, 1)
            self.remember(table, Released(reference, how, stack))
        if self.changes is not None:
            self.changes.append((table, reference.handle, -1))
        if reference.kind.endswith("registration"):
            del self.registered[bisect.bisect_left(self.registered, _extent(table, reference))]
        siblings = self.references[table, reference.handle]
        if siblings[-1] is reference:
            siblings.pop()
        else:
            siblings.remove(reference)
        if not siblings:
            del self.references[table, reference.handle]
            if table == ADDRESSED:
                del self.addresses[bisect.bisect_left(self.addresses, reference.handle)]

    def count_closes(self, kind: str, count: int) -> None:
        if self.shutdown_ns is None:
            self.balances[kind].closes += count
        else:
            self.balances[kind].closes_in_shutdown += count

    def remember(self, table: str, released: Released) -> None:
        self.released[table, released.reference.handle] = released
        if len(self.released) > _MOST_RELEASED:
            self.released.popitem(last=False)

    def containing(self, address: int) -> Reference | None:
        index = bisect.bisect_right(self.addresses, address) - 1
        reference = self.get(ADDRESSED, self.addresses[index]) if index >= 0 else None
        return (
            reference if reference and address - reference.handle < reference.size_bytes else None
        )

    def starting_within(self, address: int, size_bytes: int) -> list[Reference]:
        first, end = (
            bisect.bisect_left(self.addresses, at) for at in (address, address + size_bytes)
        )
        return [each for at in self.addresses[first:end] for each in self.references[ADDRESSED, at]]

    def registrations_over(self, address: int) -> Iterator[tuple[int, int, str]]:
        """The registrations that cover an address, of the nearest few: caches merge overlaps."""
        end = bisect.bisect_left(self.registered, (address + 1,))
        return (
            each for each in reversed(self.registered[max(end - 32, 0) : end]) if address < each[1]
        )

    def newest_first(self) -> Iterator[tuple[str, Reference]]:
        """Every reference with its table. From a copy, so that they can be released on the way."""
        for (table, _), siblings in reversed(list(self.references.items())):
            for reference in siblings[::-1]:
                yield table, reference


def _extent(table: str, reference: Reference) -> tuple[int, int, str]:
    return reference.offset, reference.offset + reference.size_bytes, table
