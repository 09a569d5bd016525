"""Folds the cases of one cause, from every node, into a finding."""

import hashlib
import os
import shlex
from collections import Counter
from collections.abc import Sequence

from gpuleak.diagnosis.causes import Case, Cause, CauseKey
from gpuleak.diagnosis.failed_allocations import starved_by
from gpuleak.diagnosis.model import (
    BOUNDED,
    LEAK,
    SEVERITY,
    Finding,
    Link,
    Party,
    ProcessName,
    Release,
    Remedy,
    Variant,
    in_rank_order,
)
from gpuleak.diagnosis.node_view import NodeView
from gpuleak.diagnosis.outliers import find_outliers
from gpuleak.diagnosis.reconcile import DeviceAccount
from gpuleak.diagnosis.remedies import find_remedies
from gpuleak.diagnosis.series import Figures, largest_rise
from gpuleak.diagnosis.stacks import Stacks
from gpuleak.trace.model import Holding, Site
from gpuleak.units import format_bytes

_MOST_VARIANTS = 8


def finding_id(key: CauseKey) -> str:
    """From names alone: lines and offsets move with every build."""
    names = (key.kind, key.memory, key.library, key.component or "", *key.place[:2])
    return hashlib.sha256("\0".join(names).encode()).hexdigest()[:12]


def make_finding(cases: Sequence[Case], accounts: Sequence[DeviceAccount]) -> Finding:
    lead = min(cases, key=lambda case: SEVERITY.index(case.judgement.verdict))
    causes = [case.cause for case in cases]
    view, key = lead.cause.view, lead.cause.key
    variants = _rank_variants(causes)
    example = max(lead.cause.holdings, key=lambda each: (variants[_stacks_of(each)], _weight(each)))
    holders = [(cause.view, each.holder) for cause in causes for each in cause.holdings]
    owners = [(cause.view, each.owner) for cause in causes for each in cause.holdings if each.owner]
    holder = make_party(view, example.holder, holders)
    seen = view.owner_site(example)
    owner = make_party(view, seen[0], owners, seen[1]) if seen else None
    count, nominal_bytes = map(sum, zip(*map(_peak, cases), strict=True))
    is_growing = lead.judgement.verdict != BOUNDED
    starved = next(filter(None, map(starved_by, causes)), None) if is_growing else None
    size_bytes = peak_bytes = 0
    rate = 0.0
    if lead.measure == "size":
        size_bytes = peak_bytes = nominal_bytes
        # A cache that evicts swings from round to round, and the top of a swing is not leaked.
        if lead.judgement.verdict == LEAK and not starved and all(map(_has_clear_end, causes)):
            count, size_bytes = map(sum, zip(*map(_final_level, causes), strict=True))
        elif is_growing and any(each.view.displaced_by(each.holdings) for each in causes):
            count, size_bytes = map(sum, zip(*map(_net_gain, causes), strict=True))
        nominal_bytes = size_bytes
        rate = sum(_rate(cause, cause.holdings) for cause in causes) if is_growing else 0
    elif lead.measure == "overhead":
        measured = sum(each.overhead_bytes for cause in causes for each in cause.holdings)
        size_bytes = peak_bytes = nominal_bytes = measured
    share = _share_of_growth(cases, accounts)
    # A registration's size says nothing of the device unless NVML bears it out.
    fills_device = rate and (example.counted or share)
    settings = [each.node.processes[site.process].settings for each, site in holders]
    remedies: tuple[Remedy, ...] = ()
    if lead.offers_remedies:
        remedies = tuple(find_remedies(holder, example.kind, settings, view.trace.command))
    return Finding(
        id=finding_id(key),
        kind=key.kind,
        verdict=lead.judgement.verdict,
        memory=key.memory,
        size_bytes=size_bytes,
        peak_bytes=peak_bytes,
        count=count,
        summary=lead.summary.format(
            bytes=format_bytes(nominal_bytes), count=f"{count:,}", s="" if count == 1 else "s"
        ),
        reason=lead.judgement.reason,
        holder=holder,
        owner=owner,
        holds=example.kind,
        labels=lead.labels,
        rate_bytes_per_s=rate or None,
        bytes_per_iteration=sum(map(_per_iteration, causes)) or None if rate else None,
        iteration_mark=view.mark.state if view.mark else None,
        share_of_growth=share,
        seconds_until_full=_seconds_until_full(causes, accounts) if fills_device else None,
        releases=_releases(causes),
        failed_allocation=lead.failed_allocation or starved,
        variants=_describe_variants(variants, view.stacks),
        links=_links(causes),
        outliers=find_outliers(causes),
        remedies=remedies,
        advice=(
            *(() if remedies and not lead.labels else lead.advice),
            *how_to_get_lines(view, owner or holder),
        ),
    )


def make_party(
    view: NodeView,
    example: Site,
    everyone: Sequence[tuple[NodeView, Site]],
    role: str | None = None,
) -> Party:
    stack = view.stacks[example.stack]
    return Party(
        library=stack.library,
        version=view.library_version(example.process, stack.library),
        component=stack.component,
        processes=in_rank_order({each.name(site.process) for each, site in everyone}),
        stack=stack.frames,
        site=stack.site,
        through=stack.through,
        role=role,
    )


def _weight(holding: Holding) -> int:
    return holding.peak_bytes or holding.peak_count


def _stacks_of(holding: Holding) -> tuple[int, int | None]:
    return holding.holder.stack, holding.owner.stack if holding.owner else None


def _rank_variants(causes: Sequence[Cause]) -> Counter[tuple[int, int | None]]:
    weights: Counter[tuple[int, int | None]] = Counter()
    for cause in causes:
        for holding in cause.holdings:
            weights[_stacks_of(holding)] += _weight(holding)
    return weights


def _describe_variants(
    weights: Counter[tuple[int, int | None]], stacks: Stacks
) -> tuple[Variant, ...]:
    return tuple(
        Variant(
            round(weight / max(weights.total(), 1), 4),
            stacks[holder].frames,
            () if owner is None else stacks[owner].frames,
        )
        for (holder, owner), weight in weights.most_common(_MOST_VARIANTS)
    )


def _peak(case: Case) -> tuple[int, int]:
    if case.moment is None:
        return _peak_count(case.cause), _peak_bytes(case.cause)
    series = case.cause.series
    return int(series.counts[case.moment]), int(series.size_bytes[case.moment])


def _net_gain(cause: Cause) -> tuple[int, int]:
    series, end = cause.view.net_series(cause.holdings), cause.work_end + 1
    return largest_rise(series.counts[:end]), largest_rise(series.size_bytes[:end])


def _peak_bytes(cause: Cause) -> int:
    """A thinned timeline may miss the very peak, which each holding remembers for itself."""
    if cause.view.selection.start:
        return _gain_in_window(cause, cause.series.size_bytes)
    at_moments = int(cause.series.size_bytes[: cause.work_end + 1].max())
    in_work = (each for each in cause.holdings if _is_all_work(cause, each))
    return max(at_moments, max((each.peak_bytes for each in in_work), default=0))


def _is_all_work(cause: Cause, holding: Holding) -> bool:
    before = [level for level in holding.levels if level.moment <= cause.work_end]
    return bool(before) and before[-1].entered == holding.levels[-1].entered


def _peak_count(cause: Cause) -> int:
    if cause.view.selection.start:
        return max(_gain_in_window(cause, cause.series.counts), 1)
    return max(int(cause.series.counts[: cause.work_end + 1].max()), 1)


def _gain_in_window(cause: Cause, figures: Figures) -> int:
    start = cause.view.moment_at(cause.view.from_ns)
    return int(figures[start : max(cause.work_end, start) + 1].max() - figures[start])


def _has_clear_end(cause: Cause) -> bool:
    """Without MPI, the last releases cannot be told from the work."""
    view = cause.view
    is_mpi = all(view.node.processes[each].work_start_ns is not None for each in cause.by_holder)
    return is_mpi and len(cause.histories) == 1 and not view.selection.start


def _final_level(cause: Cause) -> tuple[int, int]:
    """The count and the bytes, with each holder's as of its last arrival."""
    (history,) = cause.histories
    return int(history.series.counts[history.last]), int(history.series.size_bytes[history.last])


def _rate(cause: Cause, holdings: Sequence[Holding]) -> float:
    if not cause.histories:
        return 0
    history = max(cause.histories, key=lambda each: each.last - each.first)
    size_bytes = cause.view.net_series(holdings).size_bytes[history.first : history.last + 1]
    seconds = int(history.times_ns[history.last] - history.times_ns[history.first]) / 1e9
    return int(size_bytes.max() - size_bytes[0]) / seconds if seconds else 0


def _per_iteration(cause: Cause) -> float:
    """Between the marks themselves, where no iteration's buffers are in flight."""
    history = max(cause.histories, key=lambda each: each.iterations_during, default=None)
    if history is None or history.iterations_during < 2:
        return 0
    counts = history.iterations
    first, last = (
        int(counts.searchsorted(counts[at] + step))
        for at, step in ((history.first, 1), (history.last, 0))
    )
    sizes = cause.series.size_bytes
    return int(sizes[last] - sizes[first]) / max(int(counts[last] - counts[first]), 1)


def _links(causes: Sequence[Cause]) -> tuple[Link, ...]:
    sizes: Counter[tuple[ProcessName, ProcessName]] = Counter()
    for cause in causes:
        for holding in cause.holdings:
            holder, owner = holding.holder.process, (holding.owner or holding.holder).process
            sizes[cause.view.name(holder), cause.view.name(owner)] += holding.peak_bytes
    return tuple(Link(*pair, size_bytes) for pair, size_bytes in sizes.most_common() if size_bytes)


def _share_of_growth(cases: Sequence[Case], accounts: Sequence[DeviceAccount]) -> float | None:
    observed = sum(account.observed_bytes for account in accounts)
    if cases[0].cause.key.memory != "device" or observed <= 0:
        return None
    by_view = {case.cause.view: [case] for case in cases}
    explained = sum(account.growth_of(by_view.get(account.view, ())) for account in accounts)
    explained -= sum(account.displaced_by(by_view.get(account.view, ())) for account in accounts)
    return round(explained / observed, 4)


def _seconds_until_full(causes: Sequence[Cause], accounts: Sequence[DeviceAccount]) -> float | None:
    """From the peak, on the device that would fill first."""
    by_view = {cause.view: cause for cause in causes if cause.key.memory == "device"}
    estimates = []
    for account in accounts:
        cause, total_bytes = by_view.get(account.view), account.device.total_bytes
        here = [each for each in cause.holdings if each.device == account.index] if cause else []
        if cause and here and total_bytes and account.peak and (rate := _rate(cause, here)):
            estimates.append(max(total_bytes - account.peak.used_bytes, 0) / rate)
    return min(estimates, default=None)


def _releases(causes: Sequence[Cause]) -> tuple[Release, ...]:
    counts: Counter[tuple[str, bool, str | None]] = Counter()
    for cause in causes:
        for ending in (ending for holding in cause.holdings for ending in holding.endings):
            stack = cause.view.stacks[ending.stack]
            function = (
                stack.through if stack.is_known_library else stack.site and stack.site.function
            )
            if ending.in_shutdown and ending.how == "call":
                function = "MPI_Finalize"
            counts[ending.how, ending.in_shutdown, function or None] += ending.count
    return tuple(
        Release(how, count, in_shutdown, function)
        for (how, in_shutdown, function), count in counts.most_common()
    )


def how_to_get_lines(view: NodeView, party: Party) -> tuple[str, ...]:
    site = party.site
    if site is None or site.line or not site.module:
        return ()
    name = os.path.basename(site.module)
    if any(each.was_unreadable and each.path == site.module for each in view.trace.modules):
        return (f"{name} was changed or removed while it ran. Keep it in place to get lines.",)
    offsets = [f"{each.offset or 0:#x}" for each in party.stack if each.module == site.module]
    return (
        f"{name} has no line numbers. Build it with -g and do not strip it, or give an unstripped "
        f"copy to: addr2line -fie {shlex.quote(name)} {' '.join(offsets[:8])}",
    )
