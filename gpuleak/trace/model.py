"""The records of a trace file. docs/formats.md explains them.

Traces must open for ever. A field may be added only with a default, and kinds, states and codes
are open sets of strings. Any other change takes a new version and a migration in reader.py.
"""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct

FORMAT = "gpuleak-trace"
VERSION = 1
ACCOUNTED = "accounted"
"""The state of holdings that a single test has answered for, in a trace of its session."""
FREED_EXPORT = "freed-export"
"""The kind of holding that adds up the exported blocks which everyone has let go of."""
RECLAIMED_STATES = ("reclaimed", "reclaimed-orphaned")
"""The states of stranded and of orphaned mappings, from gpuleak's close until their holder's."""
STRANDED_STATES = ("stranded", "reclaimed")
POOL_BLOCK, POOL_TOTAL, POOL_PIN = "pool-block", "pool-total", "pool-pin"
"""The kinds of holding inside a pool: one stack's blocks, all of them, and the unused bytes that
one stack's blocks kept from being given back when memory ran out."""
INSIDE = "inside"
"""The state of those."""
UNFINISHED = "The job was still running."

Index = Annotated[int, Meta(ge=0, lt=2**31)]
Amount = Annotated[int, Meta(ge=0, le=2**53)]
Change = Annotated[int, Meta(ge=-(2**53), le=2**53)]
TimeNs = Annotated[int, Meta(ge=-(2**60), le=2**60)]
"""Since the start of the run on that node."""


class Record(Struct, frozen=True, omit_defaults=True, gc=False):
    pass


class Module(Record, frozen=True):
    """A program or library that a stack passes through."""

    path: str
    identity: str = ""
    version: str | None = None
    was_unreadable: bool = False


class Frame(Record, frozen=True):
    """One native or Python frame. Each inlined function has its own."""

    module: Index | None = None
    offset: int | None = None
    function: str | None = None
    file: str | None = None
    line: Index | None = None
    source: str | None = None


class Site(Record, frozen=True, array_like=True):
    """Where a call was made."""

    process: Index
    stack: Index


class CallCount(Record, frozen=True):
    """How often a process made one call."""

    name: str
    kind: str
    action: str
    succeeded: Amount = 0
    failed: Amount = 0


class Balance(Record, frozen=True):
    """A process's opens and closes of one kind."""

    kind: str
    opens: Amount = 0
    closes: Amount = 0
    closes_in_shutdown: Amount = 0


class Process(Record, frozen=True):
    """One program image that made traced calls."""

    pid: Index
    program: str
    start_ns: TimeNs
    pid_namespace: int = 0
    start_ticks: int = 0
    image: Index = 0
    rank: Index | None = None
    settings: dict[str, str] = {}
    modules: list[Index] = []
    calls: list[CallCount] = []
    balances: list[Balance] = []
    first_context_ns: dict[Index, TimeNs] = {}
    work_start_ns: TimeNs | None = None
    last_acquire_ns: TimeNs | None = None
    shutdown_ns: TimeNs | None = None
    exit_ns: TimeNs | None = None
    end_ns: TimeNs | None = None
    stopped_recording_ns: TimeNs | None = None
    attached_ns: TimeNs | None = None
    first_work: Index = 0
    work: list[Amount] = []
    """Its launches, copies, fills and traced calls but releases: how many each moment added, from
    the moment `first_work` on."""
    launch_count: Amount | None = None
    """The first three of those in all. None if they were not counted."""
    retried_count: Amount = 0
    """Its allocations that succeeded only after reclaiming."""
    ambiguous_closes: Amount = 0
    """Its closes that were taken for owed ones, though a live mapping had their address."""
    name: str | None = None
    """What the job calls it: a Ray actor, or a member that was named by hand."""


class Sample(Record, frozen=True, array_like=True):
    """A device's memory at one moment."""

    moment: Index
    used_bytes: Amount
    job_bytes: Amount | None
    others_bytes: Amount | None
    overhead_bytes: Change
    is_settled: bool


class Device(Record, frozen=True):
    """A GPU or a MIG instance."""

    uuid: str
    name: str = ""
    total_bytes: Amount | None = None
    samples: list[Sample] = []
    is_unified: bool = False
    """Its samples are the sum of its processes, and its total is what the machine had room for."""
    vendor: str = "nvidia"


class Level(Record, frozen=True, array_like=True):
    """A holding's totals at one moment, and its lowest since the one before."""

    moment: Index
    count: Amount
    size_bytes: Amount
    low_count: Amount
    low_bytes: Amount
    entered: Amount


class Peak(Record, frozen=True, array_like=True):
    """A high that fell between two moments."""

    moment: Index
    size_bytes: Amount


class Cohort(Record, frozen=True, array_like=True):
    """References that came in one bin of work, and went in one or not at all."""

    birth: Index
    count: Amount
    death: Index | None = None


class Lives(Record, frozen=True):
    """When references came and went, in bins of their holder's and their owner's work together."""

    origin: Amount
    bin_work: Amount
    cohorts: list[Cohort]
    """Without those that went in the bin of their birth, or in the next."""


class Ending(Record, frozen=True):
    """How some of a holding's references went."""

    how: str
    stack: Index
    in_shutdown: bool
    count: Amount


class Keeper(Record, frozen=True):
    """What a walk of Python's objects found for the oldest of a holding's references."""

    steps: list[str]
    """From a root to the memory. Empty if no Python object leads there."""
    contents: str = ""
    """The types and shapes of the arrays."""


class Holding(Record, frozen=True):
    """The history of references that share a kind, a state, a holder and an owner."""

    kind: str
    state: str
    memory: str
    counted: bool
    holder: Site
    levels: list[Level]
    device: Index | None = None
    owner: Site | None = None
    owner_role: str | None = None
    made: Site | None = None
    peak_count: Amount = 0
    peak_bytes: Amount = 0
    overhead_bytes: Amount = 0
    endings: list[Ending] = []
    lives: Lives | None = None
    peaks: list[Peak] = []
    """Each new high that was over again by the next moment."""
    reclaimed_bytes: Amount = 0
    pool: str = ""
    """The pool that it lies inside, or else is a segment of, where gpuleak saw inside that."""
    keeper: Keeper | None = None


class FailedCall(Record, frozen=True):
    """One example of a failure."""

    time_ns: TimeNs
    device: Index | None = None
    size_bytes: Amount = 0
    free_bytes: Amount | None = None


class Evidence(Record, frozen=True):
    """What the ledger knew of the thing that a failed call was about."""

    situation: str
    site: Site
    kind: str
    memory: str


class Failure(Record, frozen=True):
    """The calls from one stack that failed in one way."""

    site: Site
    name: str
    kind: str
    action: str
    result: int
    count: Amount
    examples: list[FailedCall]
    out_of_memory: bool = False
    evidence: Evidence | None = None
    error_class: str = ""
    """out-of-memory, invalid-argument, hardware or other. Empty in traces before release 0.4."""


class Gap(Record, frozen=True):
    """Something that is known to be missing."""

    code: str
    message: str


class Node(Record, frozen=True):
    """All that was recorded on one machine."""

    host: str
    boot_id: str
    start_unix_ns: int
    moments_ns: list[TimeNs]
    processes: list[Process]
    devices: list[Device]
    holdings: list[Holding]
    failures: list[Failure] = []
    gaps: list[Gap] = []
    driver_version: str | None = None
    members: list[str] = []
    """The launcher's tasks here, where each ran a gpuleak of its own."""
    reclaim_from: list[str] | None = None
    """The user's patterns of holders, beside the transports. None unless gpuleak reclaimed."""

    @property
    def start_unix_s(self) -> float:
        """0 if a damaged trace has no possible time here."""
        return self.start_unix_ns / 1e9 if 0 < self.start_unix_ns < 2**63 else 0

    @property
    def end_unix_s(self) -> float:
        return self.start_unix_s + self.moments_ns[-1] / 1e9


class Trace(Record, frozen=True):
    """A whole job."""

    format: str
    version: int
    gpuleak_version: str
    command: list[str]
    simulated: bool
    exit_status: int | None
    modules: list[Module]
    frames: list[Frame]
    stacks: list[list[Index]]
    nodes: Sequence[Node]
    attached: bool = False
    job: str = ""
    member_count: Index = 0
    has_named_members: bool = False
    """Its members were named by hand, and not by a launcher."""
