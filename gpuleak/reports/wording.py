"""The phrases that reports for people share. All are plain text."""

import os
from collections.abc import Iterator, Sequence

from gpuleak.diagnosis.model import (
    UNDECIDED,
    Diagnosis,
    FailedAllocation,
    Finding,
    Growth,
    Outliers,
    Party,
    ProcessGrowth,
    ProcessName,
    Release,
    Remedy,
    StackFrame,
)
from gpuleak.units import format_bytes, format_duration, format_exit, format_ranges

SIMULATED = "A stand-in driver ran this job. No figure here comes from a real GPU."
_ROLES = {"free": "Freed by", "export": "Exported by", "allocate": "Made by"}


def processes(names: Sequence[ProcessName]) -> str:
    ranks = {each.rank for each in names if each.rank is not None}
    pids = [str(each.pid) for each in names if each.rank is None]
    parts = []
    if ranks:
        parts.append(f"rank{'s' * (len(ranks) > 1)} {format_ranges(ranks)}")
    if pids:
        more = f" and {len(pids) - 3} more" if len(pids) > 3 else ""
        parts.append(f"pid{'s' * (len(pids) > 1)} {', '.join(pids[:3])}{more}")
    return " and ".join(parts)


def position(frame: StackFrame) -> str:
    if frame.file and frame.line:
        return f"{os.path.basename(frame.file)}:{frame.line}"
    return f"{os.path.basename(frame.module or '?')}+{frame.offset or 0:#x}"


def short_function(name: str) -> str:
    """A C++ name without its parameters."""
    head = name.replace("(anonymous namespace)::", "").partition("(")[0] or name
    return head if len(head) <= 60 else f"{head[:57]}..."


def place(frame: StackFrame | None) -> str:
    if frame is None:
        return ""
    return (
        f"{short_function(frame.function)}  {position(frame)}"
        if frame.function
        else position(frame)
    )


def stack_line(frame: StackFrame) -> str:
    where = f"{frame.file}:{frame.line}" if frame.file and frame.line else ""
    module = (
        ""
        if frame.offset is None
        else f"({os.path.basename(frame.module or '?')}+{frame.offset:#x})"
    )
    return "  ".join(filter(None, (frame.function, where, module)))


def library(party: Party) -> str:
    return " ".join(filter(None, (party.library, party.version, party.component)))


def holding(party: Party) -> str:
    """The library that holds, and the user's line that led there."""
    site = party.site
    if not party.stack and party.library == "unknown":
        return processes(party.processes)
    if site and os.path.basename(site.module or site.file or "") == party.library:
        return f"{processes(party.processes)}  {place(site)}"
    text = f"{processes(party.processes)}  {library(party)}".rstrip()
    if party.through:
        text += f", under {short_function(party.through)}"
    if site:
        text += f"  {position(site)}" if party.through else f", from {place(site)}"
    return text


def headline(finding: Finding) -> str:
    text = finding.summary
    if finding.bytes_per_iteration:
        text += (
            f", growing {format_bytes(finding.bytes_per_iteration)} per {finding.iteration_mark}"
        )
    elif finding.rate_bytes_per_s:
        text += f", growing {format_bytes(finding.rate_bytes_per_s)}/s"
    if finding.share_of_growth is not None and finding.share_of_growth >= 0.005:
        text += f" ({finding.share_of_growth:.0%} of growth)"
    return text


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
    counts: dict[str, int] = {}
    for release in finding.releases:
        counts[_release(release)] = counts.get(_release(release), 0) + release.count
    if len(counts) == 1:
        only = finding.releases[0]
        return f"{'only ' * (only.in_shutdown or only.how != 'call')}{_release(only)}"
    return ", ".join(f"{count:,} {phrase}" for phrase, count in list(counts.items())[:3])


def failed_allocation(failed: FailedAllocation) -> str:
    free = "" if failed.free_bytes is None else f" with {format_bytes(failed.free_bytes)} free"
    return (
        f"{processes([failed.process])}  {place(failed.site)}: {failed.call} of "
        f"{format_bytes(failed.size_bytes)} ran out of memory{free}"
    )


def remedy(each: Remedy) -> str:
    tried = "tried on a GPU" if each.tried else f"not tried on this release; for {each.versions}"
    return f"{each.cost}; {tried}" + (f". {each.danger}" if each.danger else "")


def outliers(each: Outliers) -> str:
    amount, usual = (
        format_bytes(figure) if each.unit == "bytes" else f"{figure:,}"
        for figure in (each.amount, each.usual_amount)
    )
    held = "none of it" if each.relation == "none" else amount
    return f"{processes(each.processes)}: {held}, where most ranks hold {usual}"


def facts(finding: Finding) -> Iterator[tuple[str, str]]:
    """A label and a text for each thing known about a finding, but for its remedies."""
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
    if not is_own:
        yield holder_label, holding(holder)
    for each in finding.outliers:
        yield "Differs", outliers(each)
    if finding.releases:
        yield "Closed", releases(finding)
    if finding.failed_allocation:
        yield "Failed", failed_allocation(finding.failed_allocation)
    elif finding.seconds_until_full is not None:
        yield "GPU full", f"in {format_duration(finding.seconds_until_full)} at this rate"


def all_clear(diagnosis: Diagnosis) -> tuple[str, str] | None:
    """The verdict on a run that has no failing finding."""
    if diagnosis.failing:
        return None
    if not diagnosis.call_count and diagnosis.attached:
        return "NOT SEEN", "gpuleak saw no GPU memory call while it was attached"
    if not diagnosis.call_count:
        return "NOT SEEN", "gpuleak saw none of this job's GPU memory"
    if diagnosis.gaps:
        return "INCOMPLETE", "nothing piles up in the part that was seen, but some was not"
    if diagnosis.exit_status:
        return (
            "INCOMPLETE",
            f"nothing piled up before the command {format_exit(diagnosis.exit_status)}",
        )
    if any(each.verdict == UNDECIDED for each in diagnosis.findings):
        return "UNDECIDED", "this run cannot tell whether its growth would stop"
    if diagnosis.selection:
        return "NO LEAK", f"nothing piles up in this part: {diagnosis.selection}"
    since = " since the attach" * diagnosis.attached
    return "NO LEAK", f"nothing piles up in {diagnosis.call_count:,} traced calls{since}"


def growth(each: Growth) -> str:
    if each.observed_bytes is None:
        return "not measured"
    terms = (
        (each.findings_bytes, "findings"),
        (each.other_allocations_bytes, "other allocations"),
        (each.driver_overhead_bytes, "driver overhead"),
        (each.other_processes_bytes, "other processes"),
    )
    parts = [f"{format_bytes(size)} {name}" for size, name in terms if size]
    parts.append(f"{format_bytes(each.unexplained_bytes or 0)} unexplained")
    return f"{format_bytes(each.observed_bytes)} = {' + '.join(parts).replace('+ -', '- ')}"


def process_growth(each: ProcessGrowth) -> str:
    name = f"{processes([each.process])}  {os.path.basename(each.program)}"
    change = "level"
    if each.growth_bytes:
        verb = "grew" if each.growth_bytes > 0 else "shrank"
        rate = format_bytes(abs(each.rate_bytes_per_s))
        change = f"{verb} by {format_bytes(abs(each.growth_bytes))}, {rate}/s"
    return f"{name}  has {format_bytes(each.size_bytes)}, {change}"


def run_summary(diagnosis: Diagnosis) -> str:
    count, hosts = diagnosis.process_count, {device.host for device in diagnosis.devices}
    parts = [
        f"{count:,} process{'es' * (count != 1)}" + f" on {len(hosts):,} nodes" * (len(hosts) > 1),
        f"{diagnosis.call_count:,} calls",
        format_duration(diagnosis.duration_s),
        *dict.fromkeys(device.name for device in diagnosis.devices if device.name),
    ]
    if diagnosis.exit_status:
        parts.append(f"the command {format_exit(diagnosis.exit_status)}")
    return ", ".join(parts)


def details(finding: Finding) -> list[str]:
    """A finding in a few lines, for where there is no layout."""
    rows = [*facts(finding), ("Why", finding.reason)]
    rows += (("Fix", f"{each.setting} ({remedy(each)})") for each in finding.remedies[:1])
    return [f"{label}: {text}" for label, text in (*rows, *(("Next", e) for e in finding.advice))]
