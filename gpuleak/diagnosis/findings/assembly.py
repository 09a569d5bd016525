"""Joins what each node has of one cause into a finding."""

from collections import Counter
from collections.abc import Sequence

from gpuleak.diagnosis.causes import MANY_PLACES, Cause, JudgedCause
from gpuleak.diagnosis.findings.amounts import (
    began_s,
    measure,
    per_iteration,
    rates_by_device,
    share_of_growth,
)
from gpuleak.diagnosis.findings.attribution import how_to_get_lines, make_attribution
from gpuleak.diagnosis.findings.failed_allocations import starved_by
from gpuleak.diagnosis.findings.identity import path_ids, segment_ids
from gpuleak.diagnosis.findings.inferred_steps import inferred_per_step
from gpuleak.diagnosis.findings.keepers import advice_for, keeper_of
from gpuleak.diagnosis.findings.outliers import find_outliers
from gpuleak.diagnosis.growth.reconcile import DeviceAccount
from gpuleak.diagnosis.model import (
    BOUNDED,
    SEVERITY,
    Finding,
    Link,
    ProcessName,
    Release,
    Remedy,
    StackFrame,
    Variant,
)
from gpuleak.diagnosis.pools import takes_memory
from gpuleak.diagnosis.reclaiming import kept_bytes, option_for
from gpuleak.diagnosis.remedies.matching import find_remedies
from gpuleak.diagnosis.stacks.call_paths import CallPath, path_of
from gpuleak.diagnosis.stacks.reading import Stacks, place_of
from gpuleak.system.units import format_bytes
from gpuleak.trace.model import INSIDE, Holding

_MOST_VARIANTS = 8


def make_finding(
    judged_causes: Sequence[JudgedCause],
    accounts: Sequence[DeviceAccount],
    own_id: str,
    legacy_id: str,
) -> Finding:
    """The finding for one cause, from its verdict on each node.

    The worst of those leads. It also adds the finding's rate to the accounts of the devices that it
    grows on.
    """
    lead = min(judged_causes, key=lambda judged: SEVERITY.index(judged.judgement.verdict))
    causes = [judged.cause for judged in judged_causes]
    view, key = lead.cause.view, lead.cause.key
    variants = _rank_variants(causes)
    example = max(
        lead.cause.named or lead.cause.holdings,
        key=lambda each: (variants[_stacks_of(each)], _weight(each)),
    )
    holders = [(cause.view, each.holder) for cause in causes for each in cause.holdings]
    owners = [(cause.view, each.owner) for cause in causes for each in cause.holdings if each.owner]
    vendor = view.vendor_of(example)
    path, callers = path_of(view, example), lead.cause.callers
    holders_caller = callers.holder
    seen = view.owner_site(example)
    if seen is None or seen[0].stack == example.holder.stack:
        holders_caller = callers.owner
    holder = make_attribution(
        view, example.holder, holders, None, _if_among(holders_caller, path), example.pool
    )
    owner = (
        make_attribution(view, seen[0], owners, seen[1], _if_among(callers.owner, path))
        if seen
        else None
    )
    is_growing = lead.judgement.verdict != BOUNDED
    starved = next(filter(None, map(starved_by, causes)), None) if is_growing else None
    count, size_bytes, peak_bytes, nominal_bytes, rate = measure(judged_causes, lead, bool(starved))
    share = share_of_growth(judged_causes, accounts)
    reclaimed_bytes = sum(each.reclaimed_bytes for cause in causes for each in cause.holdings)
    kept = sum(map(kept_bytes, causes)) if reclaimed_bytes else None
    # What is mostly given back, or is when it is needed, does not fill the device.
    is_cured = kept is not None and (
        2 * kept < size_bytes or any(each.retried_count for each in view.node.processes)
    )
    share = None if is_cured else share
    # A registration's size says nothing of the device unless NVML bears it out.
    fills_device = rate and (takes_memory(example) or share) and not is_cured
    rates = rates_by_device(causes, accounts) if fills_device else []
    for account, rate_here in rates:
        account.add_rate(rate_here)
    times_s = [s for account, each in rates if (s := account.seconds_until_full(each)) is not None]
    held: Counter[ProcessName] = Counter()
    for cause in causes if lead.measure == "size" else ():
        for process, figures in cause.figures_by_holder.items():
            held[cause.view.name(process)] += figures.gained_bytes
    settings = [each.node.processes[site.process].settings for each, site in holders]
    remedies: tuple[Remedy, ...] = ()
    if lead.offers_remedies and not (lead.labels and keeper_of(lead.cause.holdings)):
        remedies = tuple(find_remedies(holder, example.kind, settings, view.trace.command, vendor))
    has_keeper = is_growing and not lead.judgement.is_peak
    keeper = keeper_of(lead.cause.named or lead.cause.holdings) if has_keeper else None
    advice = advice_for(keeper, holder.library) if keeper and keeper.steps else lead.advice
    marked = sum(map(per_iteration, causes)) if rate else 0
    inferred = sum(map(inferred_per_step, causes)) if rate and has_keeper and not view.mark else 0
    began = began_s(causes) if is_growing and not lead.judgement.is_peak else None
    return Finding(
        id=own_id,
        legacy_ids=(
            *[legacy_id] * (legacy_id != own_id),
            *segment_ids(causes if is_growing else ()),
        ),
        path_ids=path_ids(causes),
        kind=lead.kind or key.kind,
        verdict=lead.judgement.verdict,
        memory=key.memory,
        size_bytes=size_bytes,
        peak_bytes=peak_bytes,
        count=count,
        summary=lead.summary.format(
            bytes=format_bytes(nominal_bytes),
            count=f"{count:,}",
            s="" if count == 1 else "s",
            source=vendor.source,
        )
        + ", from many lines" * (key.place == MANY_PLACES),
        reason=lead.judgement.reason + ("" if began is None else _beginning(began)),
        holder=holder,
        owner=owner,
        holds=example.kind,
        labels=lead.labels,
        rate_bytes_per_s=rate or None,
        bytes_per_iteration=marked or inferred or None,
        is_step_inferred=bool(inferred),
        kept_by=tuple(keeper.steps) or None if keeper else None,
        contents=keeper.contents or None if keeper else None,
        iteration_mark=view.mark.state if view.mark else None,
        began_s=began,
        share_of_growth=share,
        seconds_until_full=min(times_s, default=None),
        bytes_by_holder=tuple(held[each] for each in holder.processes) if held else (),
        releases=() if example.state == INSIDE else _releases(causes),
        failed_allocation=lead.failed_allocation or starved,
        variants=_describe_variants(variants, view.stacks),
        links=_links(causes),
        outliers=find_outliers(causes),
        remedies=remedies,
        reclaimed_bytes=reclaimed_bytes,
        kept_bytes=kept,
        reclaim_option=option_for(lead.kind or key.kind, holder, view)
        if vendor.can_reclaim
        else None,
        advice=(
            *(() if remedies and not lead.labels else advice),
            *how_to_get_lines(view, owner or holder),
        ),
    )


def _beginning(began_s: float) -> str:
    days, minutes = divmod(round(began_s / 60), 24 * 60)
    parts = [f"{days} d"] * bool(days) + [f"{minutes // 60} h"] * (days > 0 or minutes >= 60)
    return f" It began about {' '.join([*parts, f'{minutes % 60} min'])} into the run."


def _if_among(caller: StackFrame | None, path: CallPath) -> StackFrame | None:
    """`caller`, if the path passes through it."""
    frames = (*path.owner, *path.holder)
    return caller if caller and place_of(caller) in map(place_of, frames) else None


def _weight(holding: Holding) -> int:
    return holding.peak_bytes or holding.peak_count


def _stacks_of(holding: Holding) -> tuple[int, int | None]:
    return holding.holder.stack, holding.owner.stack if holding.owner else None


def _rank_variants(causes: Sequence[Cause]) -> Counter[tuple[int, int | None]]:
    """Weighs each pair of a holder's and an owner's stack by how much it held."""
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


def _links(causes: Sequence[Cause]) -> tuple[Link, ...]:
    sizes: Counter[tuple[ProcessName, ProcessName]] = Counter()
    for cause in causes:
        for holding in cause.holdings:
            holder, owner = holding.holder.process, (holding.owner or holding.holder).process
            sizes[cause.view.name(holder), cause.view.name(owner)] += holding.peak_bytes
    return tuple(Link(*pair, size_bytes) for pair, size_bytes in sizes.most_common() if size_bytes)


def _releases(causes: Sequence[Cause]) -> tuple[Release, ...]:
    counts: Counter[tuple[str, bool, str | None]] = Counter()
    for cause in causes:
        for ending in (ending for holding in cause.holdings for ending in holding.endings):
            # The holder's own close of it is counted.
            if ending.how == "reclaimed":
                continue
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
