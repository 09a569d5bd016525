"""Joins what each node has of one cause into a finding."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from gpuleak.diagnosis.causes import MANY_PLACES
from gpuleak.diagnosis.findings.amounts import add_up
from gpuleak.diagnosis.findings.attribution import with_processes
from gpuleak.diagnosis.findings.cause_summary import CauseSummary, Description, StackPair
from gpuleak.diagnosis.findings.keepers import advice_for
from gpuleak.diagnosis.findings.onset import leading
from gpuleak.diagnosis.findings.outliers import find_outliers
from gpuleak.diagnosis.growth.device_summary import share_of
from gpuleak.diagnosis.model import (
    BOUNDED,
    SEVERITY,
    Finding,
    Growth,
    Link,
    ProcessName,
    Release,
    Remedy,
    Variant,
)
from gpuleak.diagnosis.remedies.matching import find_remedies
from gpuleak.diagnosis.stacks.reading import Stacks
from gpuleak.system.units import format_bytes
from gpuleak.system.vendors import vendor_named

_MOST_VARIANTS = 8
_Key = TypeVar("_Key")


class Run(NamedTuple):
    """What a finding needs to know of the whole run."""

    command: Sequence[str]
    stacks: Stacks
    growth: Growth
    ranks: Mapping[int, ProcessName]


def make_finding(causes: Sequence[CauseSummary], run: Run, own_id: str, legacy_id: str) -> Finding:
    """The finding for one cause, from its verdict on each node.

    The worst of those leads. It also adds the finding's rate to the devices that it grows on.
    """
    key, descriptions = causes[0].key, (each.description for each in causes)
    lead = min(descriptions, key=lambda each: SEVERITY.index(each.judgement.verdict))
    judgement, keeper = lead.judgement, lead.keeper
    holder = with_processes(lead.holder, (name for each in causes for name, _ in each.holders))
    owners = (name for each in causes for name in each.owners)
    starved = next(filter(None, (each.starved for each in causes)), None)
    amounts = [each.amounts for each in causes]
    count, size_bytes, peak_bytes, nominal_bytes = add_up(
        amounts, lead.measure, judgement.verdict, bool(starved)
    )
    growths = [each.growth for each in causes if lead.measure == "size"]
    rate = sum(each.bytes_per_s for each in growths)
    reclaimed_bytes = sum(each.reclaimed_bytes for each in amounts)
    kept = sum(each.kept_bytes for each in amounts) if reclaimed_bytes else None
    # What is mostly given back, or is when it is needed, does not fill the device.
    is_cured = kept is not None and (2 * kept < size_bytes or lead.has_retried)
    explained_bytes = sum(each.explained_bytes for each in amounts)
    has_share = key.memory == "device" and not is_cured
    share = share_of(run.growth, explained_bytes) if has_share else None
    # A registration's size says nothing of the device unless NVML bears it out.
    fills_device = rate and (lead.takes_memory or share) and not is_cured
    rates = [pair for each in growths for pair in each.by_device] if fills_device else []
    for device, rate_here in rates:
        device.add_rate(rate_here)
    times_s = [s for device, each in rates if (s := device.seconds_until_full(each)) is not None]
    remedies = _remedies(lead, causes, run) if lead.offers_remedies else ()
    advice = advice_for(keeper, holder.library) if keeper and keeper.steps else lead.advice
    is_piling_up = judgement.verdict != BOUNDED and not judgement.is_peak
    marked = sum(each.per_iteration for each in growths) if rate else 0
    has_steps = rate and is_piling_up and not lead.iteration_mark
    inferred = sum(each.per_inferred_step for each in growths) if has_steps else 0
    began = _began_s(causes) if is_piling_up else None
    segment_ids = sorted({name for each in causes for name in each.segment_ids})
    return Finding(
        id=own_id,
        legacy_ids=(*[legacy_id] * (legacy_id != own_id), *segment_ids),
        path_ids=tuple(sorted({name for each in causes for name in each.path_ids})),
        kind=lead.kind,
        verdict=judgement.verdict,
        memory=key.memory,
        size_bytes=size_bytes,
        peak_bytes=peak_bytes,
        count=count,
        summary=lead.summary.format(
            bytes=format_bytes(nominal_bytes),
            count=f"{count:,}",
            s="" if count == 1 else "s",
            source=vendor_named(lead.vendor).source,
        )
        + ", from many lines" * (key.place == MANY_PLACES),
        reason=judgement.reason + ("" if began is None else _beginning(began)),
        holder=holder,
        owner=lead.owner and with_processes(lead.owner, owners),
        holds=lead.holds,
        labels=lead.labels,
        rate_bytes_per_s=rate or None,
        bytes_per_iteration=marked or inferred or None,
        is_step_inferred=bool(inferred),
        kept_by=tuple(keeper.steps) or None if keeper else None,
        contents=keeper.contents or None if keeper else None,
        iteration_mark=lead.iteration_mark,
        began_s=began,
        share_of_growth=share,
        seconds_until_full=min(times_s, default=None),
        bytes_by_holder=_gains(causes, holder.processes) if lead.measure == "size" else (),
        releases=() if lead.is_in_pool else _releases(causes),
        failed_allocation=lead.failed_allocation or starved,
        variants=_variants(_total(each.variants for each in causes), run.stacks),
        links=_links(causes),
        outliers=find_outliers(causes, run.ranks),
        remedies=remedies,
        reclaimed_bytes=reclaimed_bytes,
        kept_bytes=kept,
        reclaim_option=lead.reclaim_option,
        advice=(*(() if remedies and not lead.labels else advice), *lead.advice_on_lines),
    )


def _remedies(lead: Description, causes: Sequence[CauseSummary], run: Run) -> tuple[Remedy, ...]:
    settings, vendor = [e for each in causes for e in each.settings], vendor_named(lead.vendor)
    return tuple(find_remedies(lead.holder, lead.holds, settings, run.command, vendor))


def _began_s(causes: Sequence[CauseSummary]) -> float | None:
    """How far into a long run they began to grow."""
    onsets = [onset for each in causes for onset in each.growth.onsets]
    return min((each.time_ns / 1e9 for each in leading(onsets)), default=None)


def _beginning(began_s: float) -> str:
    days, minutes = divmod(round(began_s / 60), 24 * 60)
    parts = [f"{days} d"] * bool(days) + [f"{minutes // 60} h"] * (days > 0 or minutes >= 60)
    return f" It began about {' '.join([*parts, f'{minutes % 60} min'])} into the run."


def _total(counters: Iterable[Counter[_Key]]) -> Counter[_Key]:
    total: Counter[_Key] = Counter()
    for each in counters:
        total.update(each)
    return total


def _gains(causes: Sequence[CauseSummary], names: Sequence[ProcessName]) -> tuple[int, ...]:
    gains: Counter[ProcessName] = Counter()
    for name, figures in (holder for each in causes for holder in each.holders):
        gains[name] += figures.gained_bytes
    return tuple(gains[each] for each in names)


def _variants(weights: Counter[StackPair], stacks: Stacks) -> tuple[Variant, ...]:
    return tuple(
        Variant(
            round(weight / max(weights.total(), 1), 4),
            stacks[holder].frames,
            () if owner is None else stacks[owner].frames,
        )
        for (holder, owner), weight in weights.most_common(_MOST_VARIANTS)
    )


def _links(causes: Sequence[CauseSummary]) -> tuple[Link, ...]:
    sizes = _total(each.links for each in causes)
    return tuple(Link(*pair, size_bytes) for pair, size_bytes in sizes.most_common() if size_bytes)


def _releases(causes: Sequence[CauseSummary]) -> tuple[Release, ...]:
    counts = _total(each.releases for each in causes)
    return tuple(
        Release(how, count, in_shutdown, function)
        for (how, in_shutdown, function), count in counts.most_common()
    )
