"""What one node has to say about a cause."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gpuleak.diagnosis.causes import Cause, CauseKey, JudgedCause
from gpuleak.diagnosis.findings.amounts import NodeAmounts, NodeGrowth, measure_growth, measure_node
from gpuleak.diagnosis.findings.attribution import how_to_get_lines, make_attribution
from gpuleak.diagnosis.findings.failed_allocations import starved_by
from gpuleak.diagnosis.findings.holders import HolderFigures
from gpuleak.diagnosis.findings.identity import legacy_key, path_ids, segment_ids
from gpuleak.diagnosis.findings.keepers import keeper_of
from gpuleak.diagnosis.growth.device_summary import DeviceSummary
from gpuleak.diagnosis.growth.reconcile import DeviceAccount
from gpuleak.diagnosis.judge.evidence import Judgement
from gpuleak.diagnosis.model import BOUNDED, Attribution, FailedAllocation, ProcessName, StackFrame
from gpuleak.diagnosis.pools import takes_memory
from gpuleak.diagnosis.reclaiming import option_for
from gpuleak.diagnosis.stacks.call_paths import CallPath, path_of
from gpuleak.diagnosis.stacks.reading import place_of
from gpuleak.trace.model import INSIDE, Holding, Keeper

StackPair = tuple[int, int | None]
"""A holder's stack and an owner's."""


class Description(NamedTuple):
    """What a finding says if this node has its worst verdict."""

    kind: str
    judgement: Judgement
    summary: str
    """With the blanks of `JudgedCause.summary`."""
    measure: str
    labels: tuple[str, str] | None
    holder: Attribution
    owner: Attribution | None
    holds: str
    vendor: str
    takes_memory: bool
    is_in_pool: bool
    keeper: Keeper | None
    offers_remedies: bool
    advice: tuple[str, ...]
    advice_on_lines: tuple[str, ...]
    failed_allocation: FailedAllocation | None
    iteration_mark: str | None
    has_retried: bool
    """Whether an allocation on the node succeeded only after reclaiming."""
    reclaim_option: str | None


class CauseSummary(NamedTuple):
    """A cause's description, and the figures that add up over the nodes."""

    key: CauseKey
    legacy_key: CauseKey
    segment_ids: set[str]
    path_ids: set[str]
    description: Description
    amounts: NodeAmounts
    growth: NodeGrowth
    starved: FailedAllocation | None
    is_sized: bool
    holders: list[tuple[ProcessName, HolderFigures]]
    owners: set[ProcessName]
    settings: list[Mapping[str, str]]
    """Those of each holder."""
    variants: Counter[StackPair]
    links: Counter[tuple[ProcessName, ProcessName]]
    releases: Counter[tuple[str, bool, str | None]]


def summarise_cause(
    judged: JudgedCause, devices: Sequence[tuple[DeviceAccount, DeviceSummary]]
) -> CauseSummary:
    cause, view = judged.cause, judged.cause.view
    is_growing, variants = judged.judgement.verdict != BOUNDED, _rank_variants(cause)
    example = max(
        cause.named or cause.holdings, key=lambda each: (variants[_stacks_of(each)], _weight(each))
    )
    return CauseSummary(
        key=cause.key,
        legacy_key=legacy_key(cause),
        segment_ids=segment_ids(cause) if is_growing else set(),
        path_ids=path_ids(cause),
        description=_describe(judged, example),
        amounts=measure_node(judged, [account for account, _ in devices]),
        growth=measure_growth(judged, devices) if is_growing else NodeGrowth(),
        starved=starved_by(cause) if is_growing else None,
        is_sized=any(each.peak_bytes for each in cause.holdings),
        holders=[(view.name(at), figures) for at, figures in cause.figures_by_holder.items()],
        owners={view.name(each.owner.process) for each in cause.holdings if each.owner},
        settings=[view.node.processes[each].settings for each in cause.by_holder],
        variants=variants,
        links=_links(cause),
        releases=_releases(cause),
    )


def _describe(judged: JudgedCause, example: Holding) -> Description:
    cause, view, judgement = judged.cause, judged.cause.view, judged.judgement
    kind, vendor = judged.kind or cause.key.kind, view.vendor_of(example)
    holder, owner = _holder_and_owner(cause, example)
    has_keeper = judgement.verdict != BOUNDED and not judgement.is_peak
    return Description(
        kind=kind,
        judgement=judgement,
        summary=judged.summary,
        measure=judged.measure,
        labels=judged.labels,
        holder=holder,
        owner=owner,
        holds=example.kind,
        vendor=vendor.name,
        takes_memory=takes_memory(example),
        is_in_pool=example.state == INSIDE,
        keeper=keeper_of(cause.named or cause.holdings) if has_keeper else None,
        offers_remedies=judged.offers_remedies
        and not (judged.labels and keeper_of(cause.holdings)),
        advice=judged.advice,
        advice_on_lines=how_to_get_lines(view, owner or holder),
        failed_allocation=judged.failed_allocation,
        iteration_mark=view.mark.state if view.mark else None,
        has_retried=any(each.retried_count for each in view.node.processes),
        reclaim_option=option_for(kind, holder, view) if vendor.can_reclaim else None,
    )


def _holder_and_owner(cause: Cause, example: Holding) -> tuple[Attribution, Attribution | None]:
    """They name no processes, since other nodes have some too."""
    view, callers = cause.view, cause.callers
    path, seen = path_of(view, example), view.owner_site(example)
    is_apart = seen is not None and seen[0].stack != example.holder.stack
    caller = _if_among(callers.holder if is_apart else callers.owner, path)
    holder = make_attribution(view, example.holder, (), None, caller, example.pool)
    if seen is None:
        return holder, None
    return holder, make_attribution(view, seen[0], (), seen[1], _if_among(callers.owner, path))


def _if_among(caller: StackFrame | None, path: CallPath) -> StackFrame | None:
    """`caller`, if the path passes through it."""
    frames = (*path.owner, *path.holder)
    return caller if caller and place_of(caller) in map(place_of, frames) else None


def _weight(holding: Holding) -> int:
    return holding.peak_bytes or holding.peak_count


def _stacks_of(holding: Holding) -> StackPair:
    return holding.holder.stack, holding.owner.stack if holding.owner else None


def _rank_variants(cause: Cause) -> Counter[StackPair]:
    """Weighs each pair of stacks by how much it held."""
    weights: Counter[StackPair] = Counter()
    for holding in cause.holdings:
        weights[_stacks_of(holding)] += _weight(holding)
    return weights


def _links(cause: Cause) -> Counter[tuple[ProcessName, ProcessName]]:
    sizes: Counter[tuple[ProcessName, ProcessName]] = Counter()
    for holding in cause.holdings:
        holder, owner = holding.holder.process, (holding.owner or holding.holder).process
        sizes[cause.view.name(holder), cause.view.name(owner)] += holding.peak_bytes
    return sizes


def _releases(cause: Cause) -> Counter[tuple[str, bool, str | None]]:
    counts: Counter[tuple[str, bool, str | None]] = Counter()
    for ending in (ending for holding in cause.holdings for ending in holding.endings):
        # The holder's own close of it is counted.
        if ending.how == "reclaimed":
            continue
        stack = cause.view.stacks[ending.stack]
        function = stack.through if stack.is_known_library else stack.site and stack.site.function
        if ending.in_shutdown and ending.how == "call":
            function = "MPI_Finalize"
        counts[ending.how, ending.in_shutdown, function or None] += ending.count
    return counts
