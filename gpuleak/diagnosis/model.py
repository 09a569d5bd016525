"""What a diagnosis says. Reports are made from these records alone."""

from collections.abc import Iterable

from msgspec import Struct, field

from gpuleak.system.vendors import caveats, first_vendor

LEAK, MISUSE, UNDECIDED, BOUNDED = "leak", "misuse", "undecided", "bounded"
SEVERITY = (LEAK, MISUSE, UNDECIDED, BOUNDED)
INCOMPLETE, CLEAN = "incomplete", "clean"
"""Verdicts that only a whole run can have."""
SCHEMA_VERSION = 1


class Record(Struct, frozen=True):
    """The base of the immutable records. Their field names are those of the JSON report."""


class StackFrame(Record, frozen=True, cache_hash=True):
    """One frame of a stack, with its names resolved."""

    function: str | None
    file: str | None
    line: int | None
    module: str | None
    offset: int | None
    source: str | None = None

    @property
    def is_python(self) -> bool:
        return self.offset is None


class ProcessName(Record, frozen=True, omit_defaults=True):
    """What identifies a process to a reader."""

    host: str
    pid: int
    rank: int | None
    name: str | None = None
    """What the job calls it: a Ray actor, or a member that was named by hand."""


def in_rank_order(names: Iterable[ProcessName]) -> tuple[ProcessName, ...]:
    return tuple(sorted(names, key=lambda e: (e.rank is None, e.rank or 0, e.host, e.pid)))


class Outliers(Record, frozen=True):
    """Ranks that hold much more of a finding than the rest, much less, or none of it."""

    relation: str
    processes: tuple[ProcessName, ...]
    amount: int
    usual_amount: int
    """What most ranks hold. Like `amount`, it is a median for one rank, in `unit`."""
    unit: str


class Attribution(Record, frozen=True):
    """Who holds or owns a finding's memory."""

    library: str
    version: str | None
    component: str | None
    processes: tuple[ProcessName, ...]
    stack: tuple[StackFrame, ...]
    """One of its stacks, innermost frame first."""
    site: StackFrame | None
    """The first frame that is the user's own."""
    through: str | None
    """The library function that was called there."""
    role: str | None = None
    """For an owner, what it did there: "free", "export" or "allocate"."""


class Variant(Record, frozen=True):
    """One of a finding's pairs of stacks, and its share of the finding."""

    share: float
    holder_stack: tuple[StackFrame, ...]
    owner_stack: tuple[StackFrame, ...]


class Link(Record, frozen=True):
    """How much of one process's memory another holds, at most."""

    holder: ProcessName
    owner: ProcessName
    size_bytes: int


class Release(Record, frozen=True):
    """How some of a finding's references went."""

    how: str
    count: int
    in_shutdown: bool
    function: str | None


class Remedy(Record, frozen=True):
    """A library setting that may stop a finding, with its cost."""

    setting: str
    """The variable and its value, as the user's launcher takes them."""
    tried: bool
    """Whether it stopped the growth on a real GPU, with this release of the library."""
    cost: str
    variable: str
    value: str
    versions: str
    danger: str | None
    evidence: str = ""
    """Without a real GPU to try on: "stand-in" if this release worked on one, or else "read"."""


class LineBytes(Record, frozen=True):
    """An amount that goes with the blocks from one of the user's lines."""

    site: StackFrame | None
    size_bytes: int
    count: int


class PoolState(Record, frozen=True):
    """What a pool held when it could not allocate."""

    name: str
    live_bytes: int
    reserved_bytes: int | None
    """None if its segments were not seen."""
    live: tuple[LineBytes, ...]
    """The lines with the most."""
    pinned: tuple[LineBytes, ...]
    """The unused bytes of the segments that have blocks from those lines."""
    other_processes_bytes: int | None
    """The device's memory in every other process, the job's own included."""


class FailedAllocation(Record, frozen=True):
    """A call that ran out of memory."""

    call: str
    size_bytes: int
    free_bytes: int | None
    time_s: float
    process: ProcessName
    site: StackFrame | None
    stack: tuple[StackFrame, ...]
    device: str | None = None
    """The device's UUID."""
    pool: PoolState | None = None
    unix_s: float | None = None


class Finding(Record, frozen=True):
    """One cause of held memory, or one misuse, with its verdict and what to do about it."""

    id: str
    kind: str
    verdict: str
    memory: str
    size_bytes: int
    """Its peak, or for a leak in an MPI job what it had reached when the work ended."""
    peak_bytes: int
    count: int
    summary: str
    reason: str
    holder: Attribution
    owner: Attribution | None
    holds: str = ""
    """The kind of reference."""
    labels: tuple[str, str] | None = None
    """What to call the owner and the holder, where the usual words would mislead."""
    rate_bytes_per_s: float | None = None
    bytes_per_iteration: float | None = None
    iteration_mark: str | None = None
    share_of_growth: float | None = None
    seconds_until_full: float | None = None
    releases: tuple[Release, ...] = ()
    failed_allocation: FailedAllocation | None = None
    variants: tuple[Variant, ...] = ()
    links: tuple[Link, ...] = ()
    remedies: tuple[Remedy, ...] = ()
    advice: tuple[str, ...] = ()
    outliers: tuple[Outliers, ...] = ()
    legacy_ids: tuple[str, ...] = ()
    """The ids that earlier releases gave it, where those differ."""
    path_ids: tuple[str, ...] = ()
    """An id for each call path in it."""
    bytes_by_holder: tuple[int, ...] = ()
    """The most that each of the holder's processes had of it, in their order."""
    reclaimed_bytes: int = 0
    """What gpuleak gave back in all. The other figures are then those of the job without that."""
    kept_bytes: int | None = None
    """Where some was reclaimed, the most that really stayed stranded at once."""
    reclaim_option: str | None = None
    """The option of `gpuleak run` that would reclaim it, unless that was in force."""
    kept_by: tuple[str, ...] | None = None
    """The references that lead from a Python variable to the oldest of its memory."""
    contents: str | None = None
    """The types and shapes of those arrays."""
    is_step_inferred: bool = False
    """Whether `bytes_per_iteration` goes by how often the program's lines ran, and not by marks."""
    began_s: float | None = None
    """How far into a long run it began to grow."""


class Growth(Record, frozen=True):
    """The growth line: what NVML saw, and the terms that account for it.

    observed = explained + unexplained, and explained is the sum of the four that follow.
    """

    observed_bytes: int | None = None
    explained_bytes: int | None = None
    unexplained_bytes: int | None = None
    findings_bytes: int | None = None
    other_allocations_bytes: int | None = None
    driver_overhead_bytes: int | None = None
    other_processes_bytes: int | None = None


class ChartPoint(Record, frozen=True, array_like=True, gc=False):
    """One sample of a device: what NVML showed, and what the traced calls held open."""

    time_s: float
    used_bytes: int
    held_bytes: int


class PoolTimeline(Record, frozen=True):
    """The pools of one name on a device, at each point of its timeline."""

    name: str
    live_bytes: tuple[int, ...]
    reserved_bytes: tuple[int, ...]
    """Empty if their segments were not seen."""


class DeviceReport(Record, frozen=True):
    """One device's growth and timeline."""

    uuid: str
    host: str
    name: str
    total_bytes: int | None
    growth: Growth
    baseline_s: float | None = None
    peak_s: float | None = None
    peak_used_bytes: int | None = None
    correlation: float | None = None
    timeline: tuple[ChartPoint, ...] = ()
    """Its samples from the baseline to the end of the work."""
    bytes_by_finding: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """For each finding's id, its part of `held_bytes` at each point of the timeline."""
    overhead_bytes: tuple[int, ...] = ()
    others_bytes: tuple[int, ...] = ()
    """The driver's overhead and other processes' memory, at the same points."""
    seconds_until_full: float | None = None
    """The time from the peak until it is full, at the rate of all that still grows on it."""
    job_growth_bytes: int | None = None
    """The growth of the job's own memory, from the end of start-up to its own peak."""
    vendor: str = "nvidia"
    pools: tuple[PoolTimeline, ...] = ()
    rate_bytes_per_s: float = 0
    """How fast all that still grows on it does."""
    start_unix_s: float = 0
    """When its node's time, and so its timeline, began."""


class Balance(Record, frozen=True):
    """One process's opens against its closes, for one kind of reference."""

    process: ProcessName
    kind: str
    opens: int
    closes: int
    closes_in_shutdown: int


class ProcessGrowth(Record, frozen=True):
    """What NVML charges to a process that was watched without the hook."""

    process: ProcessName
    program: str
    size_bytes: int
    growth_bytes: int
    rate_bytes_per_s: float


class Diagnosis(Record, frozen=True):
    """All that gpuleak says about one trace. docs/formats.md explains the fields."""

    simulated: bool
    command: tuple[str, ...]
    exit_status: int | None
    duration_s: float
    process_count: int
    call_count: int
    gaps: tuple[str, ...]
    notes: tuple[str, ...]
    growth: Growth
    devices: tuple[DeviceReport, ...]
    findings: tuple[Finding, ...]
    balances: tuple[Balance, ...]
    failed_allocations: tuple[FailedAllocation, ...]
    versions: dict[str, str]
    settings: dict[str, str]
    selection: str
    """The part of the trace that was asked about, in words. Empty for all of it."""
    attached: bool = False
    process_growth: tuple[ProcessGrowth, ...] = ()
    """The processes that were watched without the hook, the fastest growing first."""
    unseen_pools: tuple[str, ...] = ()
    """The frameworks whose pools the job used. Their blocks were seen, and not what is in them."""
    launch_count: int | None = None
    """How many kernel and graph launches, copies and fills. None if they were not counted."""
    start_unix_s: float = 0
    end_unix_s: float = 0
    """When the first node began to record and the last one ended, each by its own clock."""
    reclaiming: bool = False
    reclaimed_bytes: int = 0

    @property
    def schema_version(self) -> int:
        return SCHEMA_VERSION

    @property
    def complete(self) -> bool:
        """Whether nothing is known to be missing from the trace."""
        return not self.gaps

    @property
    def source(self) -> str:
        """What the devices' memory was read from."""
        return first_vendor(each.vendor for each in self.devices).source

    @property
    def caveats(self) -> list[str]:
        """The notes that every format must have."""
        return caveats(each.vendor for each in self.devices)

    @property
    def failing(self) -> list[Finding]:
        """The leaks and misuses."""
        return [each for each in self.findings if each.verdict in (LEAK, MISUSE)]

    @property
    def verdict(self) -> str:
        """The verdict on the whole run."""
        verdicts = {each.verdict for each in self.findings}
        if worst := next((each for each in (LEAK, MISUSE, UNDECIDED) if each in verdicts), None):
            return worst
        has_seen_work = self.call_count or self.launch_count
        return CLEAN if has_seen_work and not (self.gaps or self.exit_status) else INCOMPLETE
