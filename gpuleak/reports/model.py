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
    """Where the text is one finding's own title, which then needs no repeating."""

    @property
    def in_one_line(self) -> str:
        return " ".join((f"{self.text}.", *self.additions)) if self.additions else self.text


class Frame(Record, frozen=True):
    text: str
    source: str | None
    is_site: bool


class Stack(Record, frozen=True):
    title: str
    frames: tuple[Frame, ...]


class Failure(Record, frozen=True):
    """The allocations from one line that ran out of memory."""

    text: str
    stack: Stack
    first_times_s: dict[str, float]
    """By the device's UUID. A call that was made on no device has none."""
    time_s: float


class ShownFinding(Record, frozen=True):
    id: str
    number: int
    tag: str
    title: str
    brief: str
    """Its amount and its holder, for where it has one line."""
    facts: tuple[Row, ...]
    steps: tuple[Step, ...]
    all_steps: tuple[Step, ...]
    """With the other remedies too."""
    stacks: tuple[Stack, ...]
    links: tuple[Link, ...]


class ShownDevice(Record, frozen=True):
    growth: str
    report: DeviceReport


class BalanceRow(Record, frozen=True):
    processes: str
    figures: tuple[int, int, int, int]


class BalanceTable(Record, frozen=True):
    title: str
    rows: tuple[BalanceRow, ...]
    columns: tuple[str, ...] = ("opens", "closes", "in shutdown", "left open")


class Presentation(Record, frozen=True):
    """In the order in which a reader needs it."""

    simulated: str | None
    headline: Headline
    failures: tuple[Failure, ...]
    until_full: str | None
    findings: tuple[ShownFinding, ...]
    """Those that need attention, the worst first."""
    stranded: str | None
    """What is stranded and yet bounded, which is said even of a healthy job."""
    bounded: tuple[ShownFinding, ...]
    """Shown only on request."""
    gaps: tuple[str, ...]
    process_growth: tuple[str, ...]
    growth: str | None
    devices: tuple[ShownDevice, ...]
    """The one that grew most first."""
    needs_chart: bool
    balances: tuple[BalanceTable, ...]
    """Shown only on request."""
    notes: tuple[Row, ...]
    run: str
    command: str
    versions: tuple[Row, ...]
    settings: tuple[Row, ...]
