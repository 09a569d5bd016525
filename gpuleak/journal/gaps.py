"""What a node's journals are known to lack."""

import os
from collections.abc import Iterator

from gpuleak.journal.node import NodeJournals
from gpuleak.journal.process import ProcessJournal
from gpuleak.system.journal_status import STOPPED_BY_BACKLOG
from gpuleak.system.vendors import first_vendor

_HOOK_GAPS = {
    "foreign-runtime": "uses {}, which gpuleak could not trace, so that GPU memory was not seen.",
    "unknown-device": "allocated on a device whose PCI address {} did not give, so that memory "
    "could not be set against the device's. Run `gpuleak doctor`.",
    "call-not-wrapped": "made {} calls that the hook could not intercept.",
    "driver-not-understood": "has a driver that is not built the way that gpuleak expects, so "
    "none of its calls were seen{}. Start the job under `gpuleak run`.",
    "stub-not-understood": "has a driver whose {} gpuleak could not redirect inside it. Calls "
    "through imports and static pointers were seen, and any others were not. Start the job "
    "under `gpuleak run`.",
    "not-reclaiming": "could not reclaim, so its stale mappings stayed open: {}.",
    "unknown-call-version": "called a version of {} that gpuleak does not know, so those calls "
    "were not seen. Try a newer gpuleak.",
}
_USE_ANOTHER_DISK = "Name a local folder with free space with --journal-dir."


def find_gaps(journals: NodeJournals, has_ended: bool) -> Iterator[tuple[str, str]]:
    """Yields a code and a sentence for each."""
    if journals.was_deleted:
        yield "journal-deleted", "Journals were deleted while the job ran, so calls are missing."
    for identity in journals.failed.values():
        cause = os.strerror(identity.failure)
        yield (
            "hook-failed",
            f"Pid {identity.pid} could record nothing: {cause}. {_USE_ANOTHER_DISK}",
        )
    if has_ended and journals.unpublished and not journals.failed:
        count = len(journals.unpublished)
        yield "journal-damaged", f"{count} journal(s) have no valid status page and were skipped."
    source = first_vendor(journals.vendors).source
    for journal in journals.processes.values():
        pid = journals.outer_pid(journal.name) or journal.identity.pid
        name = f"{os.path.basename(journal.definitions.program)} (pid {pid})"
        for code, text in _process_gaps(journal, journals.run.start_ns, has_ended, source):
            yield code, f"{name} {text}"
        is_hooked = journal.definitions.program and not journal.definitions.observed
        if (
            journals.run.reclaim_from is not None
            and is_hooked
            and not journal.definitions.has_guards
        ):
            cause = "it has an older gpuleak's hook, or was not told to"
            yield "not-reclaiming", f"{name} {_HOOK_GAPS['not-reclaiming'].format(cause)}"
    yield from _sampler_gaps(journals, has_ended)


def _process_gaps(
    journal: ProcessJournal, start_ns: int, has_ended: bool, source: str
) -> Iterator[tuple[str, str]]:
    status = journal.status
    details: dict[str, list[str]] = {}
    for code, detail in journal.definitions.gaps:
        details.setdefault(code, []).append(detail)
    for code, names in details.items():
        listed = ", ".join(names[:3]) + f" and {len(names) - 3} more" * (len(names) > 3)
        yield code, _HOOK_GAPS.get(code, "was not fully seen: {}.").format(listed)
    if journal.definitions.observed:
        yield (
            "not-injected",
            f"was watched through {source} alone, which shows growth, and not which call or "
            f"library holds the memory. That is because {journal.definitions.observed[1]}.",
        )
    if status.stop_reason and not status.has_detached:
        cause = "its journal grew faster than it was reduced."
        if status.stop_reason != STOPPED_BY_BACKLOG:
            cause = f"{os.strerror(status.stop_reason % 4096)}. {_USE_ANOTHER_DISK}"
        when = f"after {(status.stopped_ns - start_ns) / 1e9:.1f} s"
        yield "hook-stopped", f"stopped recording {when}, losing {status.lost_calls} calls: {cause}"
    elif status.lost_calls:
        yield "calls-lost", f"made {status.lost_calls} calls from inside the hook, unrecorded."
    if journal.unreadable_records or journal.definitions.is_damaged or journal.missing_segments():
        yield "journal-damaged", "has a damaged journal, so some of its calls are missing."
    if has_ended and journal.end_ns is None:
        yield (
            "still-running",
            "was still running when the trace ended; its later calls are missing.",
        )


def _sampler_gaps(journals: NodeJournals, has_ended: bool) -> Iterator[tuple[str, str]]:
    sampler, vendor = journals.sampler, first_vendor(journals.vendors)
    source = vendor.source
    if sampler.outages:
        first = sampler.outages[0]
        lost_s = sum(each.until_ns - each.from_ns for each in sampler.outages) / 1e9
        yield (
            "sampler-interrupted",
            f"{lost_s:.1f} s of {source}'s readings are missing, from "
            f"{(first.from_ns - journals.run.start_ns) / 1e9:.1f} s on: {first.reason}. "
            + _USE_ANOTHER_DISK,
        )
    if sampler.failure:
        seconds = max(sampler.latest_ns - journals.run.start_ns, 0) / 1e9
        yield "sampler-stopped", f"The sampler stopped after {seconds:.1f} s: {sampler.failure}"
    elif sampler.source_failure and not sampler.latest_ns:
        yield (
            "no-nvml",
            f"Device memory was not sampled, because {source} is unavailable "
            f"({sampler.source_failures.get(vendor.name, sampler.source_failure)}). "
            "Run `gpuleak doctor`.",
        )
    elif sampler.source_failure:
        yield "nvml-failed", f"{source} failed during the run ({sampler.source_failure})."
    elif has_ended and not sampler.latest_ns:
        yield (
            "no-nvml",
            f"Device memory was not sampled: {source} gave no reading before the job ended.",
        )
    elif has_ended and not sampler.has_finished:
        seconds = (sampler.latest_ns - journals.run.start_ns) / 1e9
        yield "sampler-stopped", f"The sampler stopped after {seconds:.1f} s, before the job did."
    if sampler.ray_driver:
        yield (
            "ray-workers",
            f"Pid {sampler.ray_driver.pid} drove a Ray cluster whose workers were not traced. "
            "Add --ray, or --no-ray to judge the driver alone.",
        )
    traced = journals.local_pids()
    for user in sampler.gpu_users:
        if user.pid not in traced:
            cause = (
                "reached the driver by a route that the hook does not see"
                if user.has_hook
                else "ran without the hook: it is setuid, or its LD_PRELOAD was cleared"
            )
            yield "untraced-process", f"{user.program} (pid {user.pid}) used the GPU but {cause}."
