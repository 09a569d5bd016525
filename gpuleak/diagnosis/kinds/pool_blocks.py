"""Blocks that pile up inside a framework's pool, and the Python object that keeps them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from gpuleak.diagnosis.causes import Cause, JudgedCause, find_causes
from gpuleak.diagnosis.findings.keepers import advice_for, keeper_of, route_of
from gpuleak.diagnosis.findings.lasting_blocks import without_blocks_in_flight
from gpuleak.diagnosis.judge.evidence import Judgement
from gpuleak.diagnosis.judge.folding import judge_causes
from gpuleak.diagnosis.kinds import model_passes
from gpuleak.diagnosis.model import BOUNDED, LEAK, SEVERITY, UNDECIDED
from gpuleak.diagnosis.node_view import NodeView
from gpuleak.trace.model import INSIDE, POOL_BLOCK

KIND = "pool-block-pile-up"
_NOUNS = {"PyTorch": "tensor", "CuPy": "array", "JAX": "array", "RMM": "buffer"}
_LABELS = ("Made at", "Made at")
_MAY_REPLACE = Judgement(
    UNDECIDED,
    "Blocks from before the attach went meanwhile, and these may only have taken their place. "
    "An attach that outlasts those would decide.",
)


def find(view: NodeView) -> Iterator[JudgedCause]:
    judged = judge_causes(find_causes(view, KIND, POOL_BLOCK, INSIDE))
    for cause, judgement in _joined_by_keeper(judged):
        if judgement.verdict == LEAK and _may_only_replace(cause):
            judgement = _MAY_REPLACE
        judgement = model_passes.allowing_for_models(cause, judgement)
        cause = without_blocks_in_flight(cause) if judgement.verdict == LEAK else cause
        pool, memory = cause.holdings[0].pool, cause.key.memory
        where = {"device": "", "host": "pinned host " * (pool in _NOUNS) or "host "}.get(memory)
        noun = f"{where if where is not None else f'{memory} '}{_NOUNS.get(pool, 'block')}{{s}}"
        of_pool = "" if pool in _NOUNS else " of " + pool.replace("{", "{{").replace("}", "}}")
        advice = advice_for(keeper_of(cause.holdings), pool) if judgement.verdict != BOUNDED else ()
        advice = (model_passes.ADVICE,) if judgement is model_passes.PERHAPS_ONE_PASS else advice
        yield JudgedCause(
            cause,
            judgement,
            f"{{bytes}} in {{count}} {noun}{of_pool}",
            advice,
            labels=_LABELS,
            offers_remedies=False,
        )


def _may_only_replace(cause: Cause) -> bool:
    """Whether the blocks from before an attach went as fast as these came, late in the work."""
    if not (displaced := cause.view.displacement.displaced_by(cause.holdings)):
        return False
    end = cause.series.fullest(cause.work_end)
    gone, kept = cause.view.series(displaced).size_bytes, cause.series.size_bytes
    return bool(2 * (gone[end] - gone[end // 2]) > kept[end] - kept[end // 2])


def _joined_by_keeper(
    judged: Iterable[tuple[Cause, Judgement]],
) -> Iterator[tuple[Cause, Judgement]]:
    """Joins the growing causes that one object keeps, as a graph keeps every layer's tensors.

    The largest names them.
    """
    groups = defaultdict(list)
    for cause, judgement in judged:
        keeper = keeper_of(cause.holdings)
        if judgement.verdict == BOUNDED or judgement.is_peak or not (keeper and keeper.steps):
            yield cause, judgement
        else:
            groups[cause.key[:3], route_of(keeper)].append((cause, judgement))
    for group in groups.values():
        group.sort(key=lambda e: (SEVERITY.index(e[1].verdict), -e[0].series.high_bytes.max()))
        (lead, judgement), holdings = group[0], [e for cause, _ in group for e in cause.holdings]
        yield Cause(lead.key, lead.view, holdings, lead.callers, lead.holdings), judgement


def without_parked_blocks(judged_causes: Sequence[JudgedCause]) -> Iterator[JudgedCause]:
    """Leaves out blocks that a pool only parks for another process, whose finding explains them."""
    parked = {
        (holding.owner.process, each.cause.view.stacks[(holding.made or holding.owner).stack].place)
        for each in judged_causes
        if each.cause.key.kind.startswith("export-") and each.judgement.verdict == LEAK
        for holding in each.cause.holdings
        if holding.owner
    }
    for each in judged_causes:
        cause, keeper = each.cause, keeper_of(each.cause.holdings)
        is_ours = cause.key.kind == KIND and not (keeper and keeper.steps)
        if not (is_ours and all((at, cause.key.place) in parked for at in cause.by_holder)):
            yield each
