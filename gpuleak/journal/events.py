"""What happened on a node, in the terms that later stages use."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from gpuleak.journal.process import ProcessJournal
    from gpuleak.journal.segments import Records

# A record's flags, as in hook/core/journal.h.
NO_EFFECT, IN_GRAPH, ON_HOST, BY_DESCRIPTOR, MANAGED, OWED, RETRIED = 1, 2, 4, 8, 16, 32, 64
# Classes of error, as in hook/core/calls.h.
OUT_OF_MEMORY, OTHER_ERROR = "out-of-memory", "other"
_UNKNOWN_FREE_BYTES = 2**64 - 1


class CallType(NamedTuple):
    """One row of the hook's table, with what the ledger needs to know of its library."""

    name: str
    library: str
    kind: str
    action: str
    granule_bytes: int = 1
    """Allocations round up to this, and smaller ones share a block of this size."""
    graph_chunk_bytes: int = 1
    """What outlives a graph's launch rounds up to this."""
    may_keep_exports: bool = False
    """Whether the runtime itself may keep a block that was exported, after everyone let go."""


class Call(NamedTuple):
    """One traced call, or several alike that were folded into one."""

    time_ns: int
    """When it took effect. A release counts from its entry: its handle may be reused at once."""
    process: str
    type: CallType
    result: int
    flags: int
    device: str | None
    stack: int
    enter_ns: int
    exit_ns: int
    handle: int
    size_bytes: int
    related: int
    """A second handle or address that it names. After running out of memory, the free bytes."""
    detail: int
    """One more figure, which the properties below name for each kind of call."""
    repeats: int = 1
    """How many calls like it it stands for."""
    launch_count: int = 0
    """The low 32 bits of its process's count of launches, copies and fills."""
    error_class: str = ""
    """What its result means, if it failed."""

    @property
    def context(self) -> int:
        """For an allocation, a mapping or an object: the context that it ends with, or 0."""
        return self.detail

    @property
    def session(self) -> int:
        """For a registration: the adapter, domain or communicator that it ends with."""
        return self.detail

    @property
    def reserved_bytes(self) -> int:
        """For a call on a pool or a graph: what the pool has taken from the device."""
        return self.detail

    @property
    def share_key(self) -> int:
        """For a memory handle's export or import: what matches the one to the other, or 0."""
        return self.detail

    @property
    def binding_offset(self) -> int:
        """For a multicast binding: where it starts in the multicast object."""
        return self.detail

    @property
    def ran_out_of_memory(self) -> bool:
        return self.error_class == OUT_OF_MEMORY

    @property
    def free_bytes(self) -> int | None:
        """After running out of memory: what was free, if the runtime could say."""
        is_known = self.ran_out_of_memory and self.related != _UNKNOWN_FREE_BYTES
        return self.related if is_known else None


class CallRun(NamedTuple):
    """Calls of busy processes with no other event between them, not yet decoded."""

    time_ns: int
    """That of the first."""
    rows: "Records"
    journals: "Sequence[ProcessJournal]"
    """The busy processes. A row's `process` is its place here, counting from 1."""

    def decode(self, row: tuple[int, ...]) -> list[Call]:
        """The call in one of the rows, unless that is damaged."""
        time_ns, repeats, process = row[-3:]
        return self.journals[process - 1].decode([(row[:-3], repeats, time_ns)])


class ProcessEnd(NamedTuple):
    """The end of a process's journal."""

    time_ns: int
    process: str
    exit_ns: int
    """When its exit handlers ran, or 0 if they never did."""
    has_detached: bool = False
    """The process goes on, and only its journal ends."""


class WorkReading(NamedTuple):
    """A process's count of launches, copies and fills, read between its traced calls."""

    time_ns: int
    process: str
    launch_count: int
    is_last: bool = False


class MemoryReading(NamedTuple):
    """A device's memory in use, split between the job and others where that is known."""

    time_ns: int
    end_ns: int
    device: str
    used_bytes: int
    job_bytes: int | None
    others_bytes: int | None
    is_steady: bool
    users: tuple[str | None, ...] = ()
    """After an attach, the processes on the device. None stands for any that is not known."""


class Charge(NamedTuple):
    """What the device charges to a process that is watched without the hook."""

    time_ns: int
    process: str
    device: str
    size_bytes: int


Event = CallRun | Call | ProcessEnd | WorkReading | MemoryReading | Charge
