"""The phrases that reports for people share. All are plain text."""

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpuleak.diagnosis.model import (
    BOUNDED,
    LEAK,
    Attribution,
    Diagnosis,
    FailedAllocation,
    Finding,
    Growth,
    LineBytes,
    Outliers,
    PoolState,
    ProcessGrowth,
    ProcessName,
    Release,
    Remedy,
)
from gpuleak.diagnosis.stacks.spelling import (
    is_own_code,
    library,
    library_and_place,
    place,
    position,
    short_function,
)
from gpuleak.system.units import (
    format_bytes,
    format_date,
    format_duration,
    format_exit,
    format_ranges,
)

SIMULATED = "A stand-in driver ran this job. No figure here comes from a real GPU."
_ROLES = {"free": "Freed by", "export": "Exported by", "allocate": "Made by"}
_FROM_A_TRANSPORT = "keeps the cache, and closes each mapping when its owner lets go"
_FROM_ANOTHER_HOLDER = "safe only if it never uses a mapping after its owner has let go"
_KIND_NOUNS = {
    "device-memory": "allocation",
    "host-memory": "pinned host allocation",
    "managed-memory": "managed allocation",
    "pool-block": "block",
    "pool-memory": "pool allocation",
    "external-memory": "external memory import",
    "ipc-mapping": "IPC mapping",
    "multicast": "multicast object",
    "pool": "memory pool",
    "upper-registration": "library registration",
    "": "reference",
}


class Step(NamedTuple):
    """One thing to do about a finding: Fix, Try or Or with a setting, or Next without."""

    label: str
    text: str
    setting: str | None = None


def counted(count: int, noun: str) -> str:
    """A count with its noun, such as "1 leak" or "2 leaks"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(items: Sequence[str]) -> str:
    """The items as in a sentence: "a, b and c"."""
    return " and ".join(filter(None, (", ".join(items[:-1]), items[-1])))


def kind_noun(kind: str) -> str:
    """What one reference of a kind is called. It takes an s for the plural."""
    return _KIND_NOUNS.get(kind, kind.replace("-", " "))


def processes(names: Sequence[ProcessName]) -> str:
    """Names processes by rank, or else by name and pid, such as "ranks 0-3 and pid 812"."""
    ranks = {each.rank for each in names if each.rank is not None}
    pids = [str(each.pid) for each in names if each.rank is None and not each.name]
    parts = []
    if ranks:
        parts.append(f"rank{'s' * (len(ranks) > 1)} {format_ranges(ranks)}")
    if pids:
        more = f" and {len(pids) - 3} more" if len(pids) > 3 else ""
        parts.append(f"pid{'s' * (len(pids) > 1)} {', '.join(pids[:3])}{more}")
    return " and ".join(filter(None, (_named(names), *parts)))


def _named(names: Sequence[ProcessName]) -> str:
    """The processes that the job has names for. Their ranks, if any, are listed as well."""
    groups: dict[str, list[ProcessName]] = {}
    for each in names:
        if each.name:
            groups.setdefault(each.name, []).append(each)
    shown = [
        f"{name} ({f'{len(group)} processes' if group[1:] else f'pid {group[0].pid}'})"
        for name, group in groups.items()
    ]
    return ", ".join(shown[:3]) + f" and {len(shown) - 3} more" * (len(shown) > 3)


def holding(attribution: Attribution) -> str:
    """The text of a `Held by` line: the processes, the library and the user's line."""
    if not attribution.stack and attribution.library in ("unknown", ""):
        return processes(attribution.processes)
    return f"{processes(attribution.processes)}  {library_and_place(attribution)}".rstrip()


def brief(finding: Finding) -> str:
    """A finding in one line: its amount and its holder."""
    holder, site = finding.holder, finding.holder.site
    # The summary of a pool has its framework's name already.
    is_named = holder.library in finding.summary or not holder.stack
    if site is None:
        return finding.summary if is_named else f"{finding.summary}: {holder.library}"
    if is_named or is_own_code(holder):
        return f"{finding.summary}: {place(site)}"
    return f"{finding.summary}: {holder.library}  {position(site)}"


def share(fraction: float | None) -> str:
    """A finding's share of the growth, in brackets, unless it is tiny.

    More than all of the growth only means that something else shrank.
    """
    return f" ({min(fraction, 1):.0%} of growth)" if fraction and fraction > 0.005 else ""


def headline(finding: Finding) -> str:
    """A finding's title: its summary, its rate and its share of the growth."""
    text = finding.summary
    if finding.bytes_per_iteration:
        step = finding.iteration_mark or "step"
        text += f", growing {format_bytes(finding.bytes_per_iteration)} per {step}"
    elif finding.rate_bytes_per_s:
        text += f", growing {format_bytes(finding.rate_bytes_per_s)}/s"
    return text + share(finding.share_of_growth)


def _release(release: Release) -> str:
    if release.how == "exit":
        return "when the process ended"
    if release.how == "context":
        return "with their context"
    if release.how == "session":
        return "with the object that they were made in"
    if release.how == "unseen":
        return "by a call that was not seen"
    if release.in_shutdown:
        return f"in {short_function(release.function or 'shutdown')}"
    return f"in {short_function(release.function)}" if release.function else "by the program"


def releases(finding: Finding) -> str:
    """The text of a `Closed` line: how a finding's references went."""
    counts: dict[str, int] = {}
    for release in finding.releases:
        counts[_release(release)] = counts.get(_release(release), 0) + release.count
    if len(counts) == 1:
        only = finding.releases[0]
        return f"{'only ' * (only.in_shutdown or only.how != 'call')}{_release(only)}"
    return ", ".join(f"{count:,} {phrase}" for phrase, count in list(counts.items())[:3])


def failed_allocation(failed: FailedAllocation) -> str:
    free = "" if failed.free_bytes is None else f" with {format_bytes(failed.free_bytes)} free"
    caller = f"{processes([failed.process])}  {place(failed.site)}".rstrip()
    when = f", at {format_date(failed.unix_s)}" if failed.unix_s else ""
    if failed.pool:
        return f"{caller}: {format_bytes(failed.size_bytes)} from {failed.pool.name}'s pool{when}"
    return f"{caller}: {failed.call} of {format_bytes(failed.size_bytes)}{free}{when}"


def pool_state(pool: PoolState) -> Iterator[tuple[str, str]]:
    """A label and a text for each part of a device's memory, when a pool could not allocate."""

    def at(line: LineBytes) -> str:
        return place(line.site) or "no known line"

    lines = (f"{format_bytes(each.size_bytes)} from {at(each)}" for each in pool.live[:3])
    yield "Live", format_bytes(pool.live_bytes) + (f": {', '.join(lines)}" if pool.live else "")
    if pool.reserved_bytes and pool.reserved_bytes > pool.live_bytes:
        text = f"{format_bytes(pool.reserved_bytes - pool.live_bytes)} reserved, in pieces"
        for each in pool.pinned[:1]:
            text += f"; {counted(each.count, 'block')} from {at(each)} "
            text += f"pin{'s' * (each.count == 1)} {format_bytes(each.size_bytes)}"
        yield "Unused", text
    if pool.other_processes_bytes:
        yield "Others", f"{format_bytes(pool.other_processes_bytes)} in other processes"


def remedy(each: Remedy) -> str:
    """The note under a remedy: its cost, whether it was tried, and any danger."""
    tried = "tried on a GPU" if each.tried else f"not tried on this release; for {each.versions}"
    if each.evidence:
        basis = (
            "tried on a stand-in only" if each.evidence == "stand-in" else "only read, not tried"
        )
        tried = f"{basis}; for {each.versions}"
    return f"{each.cost}; {tried}" + (f". {each.danger}" if each.danger else "")


def outliers(each: Outliers) -> str:
    """The text of a `Differs` line."""
    amount, usual = (
        format_bytes(figure) if each.unit == "bytes" else f"{figure:,}"
        for figure in (each.amount, each.usual_amount)
    )
    held = "none of it" if each.relation == "none" else amount
    return f"{processes(each.processes)}: {held}, where most ranks hold {usual}"


def facts(finding: Finding) -> Iterator[tuple[str, str]]:
    """A label and a text for who holds a finding's memory, and for the evidence."""
    owner, holder = finding.owner, finding.holder
    is_own = owner is not None and (owner.stack, owner.processes) == (
        holder.stack,
        holder.processes,
    )
    usual = (
        _ROLES.get(owner.role or "", "Owned by") if owner else "",
        "Held by" if holder.stack else "In",
    )
    owner_label, holder_label = finding.labels or usual
    if owner and is_own:
        yield owner_label, holding(owner)
    elif owner:
        yield owner_label, f"{processes(owner.processes)}  {place(owner.site) or library(owner)}"
    if not is_own and (holder.stack or holder.processes):
        yield holder_label, holding(holder)
    if finding.kept_by:
        yield "Kept by", " -> ".join(finding.kept_by)
    if finding.contents:
        yield "Such as", finding.contents
    for each in finding.outliers:
        yield "Differs", outliers(each)
    if finding.releases:
        yield "Closed", releases(finding)
    if finding.kept_bytes is not None:
        reclaimed, kept = format_bytes(finding.reclaimed_bytes), format_bytes(finding.kept_bytes)
        yield "Reclaimed", f"{reclaimed} in all; at most {kept} stayed stranded at once"
    if finding.reason:
        yield "Why", finding.reason


def steps(finding: Finding, with_alternatives: bool = False) -> list[Step]:
    """What to do about a finding.

    Only a leak has a fix, and only where gpuleak saw who keeps the memory.
    """
    advice = [Step("Next", each) for each in finding.advice]
    if advice and finding.kept_by and finding.verdict == LEAK:
        advice[0] = advice[0]._replace(label="Fix")
    is_fix = finding.verdict == LEAK and not finding.labels
    settings = [
        Step("Or" if number else "Fix" if is_fix else "Try", remedy(each), each.setting)
        for number, each in enumerate(finding.remedies[: None if with_alternatives else 1])
    ]
    # A setting that may not help comes after the way to find out more.
    ordered = settings + advice if is_fix else advice + settings
    if finding.reclaim_option and finding.verdict != BOUNDED:
        note = _FROM_A_TRANSPORT if finding.reclaim_option == "--reclaim" else _FROM_ANOTHER_HOLDER
        ordered.append(Step("Or", note, f"gpuleak run {finding.reclaim_option}"))
    return ordered


def growth(each: Growth, bounded_bytes: int = 0) -> str:
    """The growth line. `bounded_bytes` is the part of the findings' term to show apart."""
    if each.observed_bytes is None:
        return "not measured"
    terms = (
        ((each.findings_bytes or 0) - bounded_bytes, "findings", "that findings gave back"),
        (bounded_bytes, "bounded", "that bounded findings gave back"),
        (
            each.other_allocations_bytes or 0,
            "other allocations",
            "that other allocations gave back",
        ),
        (each.driver_overhead_bytes or 0, "driver overhead", "that the driver gave back"),
        (each.other_processes_bytes or 0, "other processes", "that other processes gave back"),
        (each.unexplained_bytes or 0, "unexplained", "that came back unexplained"),
    )
    gains = [f"{format_bytes(size)} {name}" for size, name, _ in terms if size > 0]
    losses = [f"{format_bytes(-size)} {phrase}" for size, _, phrase in terms if size < 0]
    if not gains and not losses:
        return "none"
    gains += ["0 B unexplained"] * (not each.unexplained_bytes)
    text = f"{format_bytes(each.observed_bytes)} = {' + '.join(gains) or '0 B'}"
    return f"{text}, less {listed(losses)}" if losses else text


def process_growth(each: ProcessGrowth) -> str:
    name = f"{processes([each.process])}  {os.path.basename(each.program)}"
    change = "level"
    if each.growth_bytes:
        verb = "grew" if each.growth_bytes > 0 else "shrank"
        rate = format_bytes(abs(each.rate_bytes_per_s))
        change = f"{verb} by {format_bytes(abs(each.growth_bytes))}, {rate}/s"
    return f"{name}  has {format_bytes(each.size_bytes)}, {change}"


def run_summary(diagnosis: Diagnosis) -> str:
    """The text of the `Run` line."""
    count, hosts = diagnosis.process_count, {device.host for device in diagnosis.devices}
    parts = [
        f"{count:,} process{'es' * (count != 1)}" + f" on {len(hosts):,} nodes" * (len(hosts) > 1),
        counted(diagnosis.call_count, "call"),
        format_duration(diagnosis.duration_s),
        *dict.fromkeys(device.name for device in diagnosis.devices if device.name),
    ]
    if diagnosis.exit_status:
        parts.append(f"the command {format_exit(diagnosis.exit_status)}")
    return ", ".join(parts)


def details(finding: Finding) -> list[str]:
    """A finding in a few lines, for where there is no layout."""
    failed = finding.failed_allocation
    lines = [f"Out of memory: {failed_allocation(failed)}"] if failed else []
    state = pool_state(failed.pool) if failed and failed.pool else ()
    lines += (f"{label}: {text}" for label, text in (*state, *facts(finding)))
    for label, text, setting in steps(finding) if finding.verdict != BOUNDED else ():
        lines.append(f"{label}: {setting} ({text})" if setting else f"{label}: {text}")
    return lines
