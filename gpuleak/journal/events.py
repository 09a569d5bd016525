"""What happened on a node, in the terms that later stages use."""

from typing import NamedTuple

# A record's flags, as in hook/core/journal.h.
NO_EFFECT, IN_GRAPH, ON_HOST, BY_DESCRIPTOR, MANAGED = 1, 2, 4, 8, 16
OUT_OF_MEMORY = 2
"""The driver's result."""


class CallType(NamedTuple):
    name: str
    library: str
    kind: str
    action: str


class Call(NamedTuple):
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
    context: int
    """Or, for what belongs to no context, the figure that docs/internals.md lists."""
    repeats: int = 1
    """How many calls like it it stands for."""
    launch_count: int = 0
    """The low 32 bits of its process's count of launches, copies and fills."""

    @property
    def ran_out_of_memory(self) -> bool:
        return self.type.library == "cuda" and self.result == OUT_OF_MEMORY


class ProcessEnd(NamedTuple):
    time_ns: int
    process: str
    exit_ns: int
    """When its exit handlers ran, or 0 if they never did."""
    has_detached: bool = False
    """The process goes on, and only its journal ends."""


class WorkReading(NamedTuple):
    time_ns: int
    process: str
    launch_count: int
    is_last: bool = False


class MemoryReading(NamedTuple):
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
    """What NVML charges to a process that is watched without the hook."""

    time_ns: int
    process: str
    device: str
    size_bytes: int


Event = Call | ProcessEnd | WorkReading | MemoryReading | Charge
