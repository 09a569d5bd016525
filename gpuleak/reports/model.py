"""What a report for people shows, in words. A format lays these out and decides nothing."""

from gpuleak.diagnosis.model import DeviceReport, Link, Record
from gpuleak.reports.wording import Step

Row = tuple[str, str]
"""A label and its text."""


class Headline(Record, frozen=True):
    """The verdict on the whole run."""

    tag: str
    text: str
    additions: tuple[str, ...] = ()
    """Sentences without which the text would mislead."""
    finding_id: str | None = None
    """The finding whose own title the text is, if any. That title then needs no repeating."""

    @property
    def in_one_line(self) -> str:
        return " ".join((f"{self.text}.", *self.additions)) if self.additions else self.text


class Frame(Record, frozen=True):
    """One line of a printed stack. `is_site` marks the frame that the report names."""

    text: str
    source: str | None
    is_site: bool


class Stack(Record, frozen=True):
    """A printed stack under its title."""

    title: str
    frames: tuple[Frame, ...]


class Failure(Record, frozen=True):
    """The allocations from one line that ran out of memory."""

    text: str
    stack: Stack
    first_times_s: dict[str, float]
    """When it first failed on each device, by UUID. A call made on no device has no entry."""
    time_s: float


class ShownFinding(Record, frozen=True):
    """A finding in words."""

    id: str
    number: int
    tag: str
    title: str
    brief: str
    """Its amount and its holder, for where it has one line."""
    facts: tuple[Row, ...]
    steps: tuple[Step, ...]
    all_steps: tuple[Step, ...]
    """The steps with every remedy, where `steps` has only the first."""
    stacks: tuple[Stack, ...]
    links: tuple[Link, ...]


class ShownDevice(Record, frozen=True):
    """A device's growth line in words, with its figures."""

    growth: str
    report: DeviceReport


class BalanceRow(Record, frozen=True):
    """The opens and closes of one process, or of several with equal figures."""

    processes: str
    figures: tuple[int, int, int, int]


class BalanceTable(Record, frozen=True):
    """The opens and closes of one kind of reference."""

    title: str
    rows: tuple[BalanceRow, ...]
    columns: tuple[str, ...] = ("opens", "closes", "in shutdown", "left open")


class Presentation(Record, frozen=True):
    """All that a report says, in the order in which a reader needs it."""

    simulated: str | None
    headline: Headline
    failures: tuple[Failure, ...]
    until_full: str | None
    findings: tuple[ShownFinding, ...]
    """The findings that need attention, the worst first."""
    stranded: str | None
    """What is stranded and yet bounded, which is said even of a healthy job."""
    bounded: tuple[ShownFinding, ...]
    """The bounded findings, which are shown only on request."""
    gaps: tuple[str, ...]
    process_growth: tuple[str, ...]
    growth: str | None
    devices: tuple[ShownDevice, ...]
    """The devices, with the one that grew most first."""
    needs_chart: bool
    balances: tuple[BalanceTable, ...]
    """The tables of opens and closes, which are shown only on request."""
    notes: tuple[Row, ...]
    run: str
    command: str
    versions: tuple[Row, ...]
    settings: tuple[Row, ...]
    source: str = "NVML"
    """What the devices' memory was read from."""
    reserve: tuple[Row, ...] = ()
    """A pool's large unused reserve and its remedy, which are shown even of a healthy job."""
    failure_state: tuple[Row, ...] = ()
    """What a pool and its device held at the first of the failures that was a pool's."""
