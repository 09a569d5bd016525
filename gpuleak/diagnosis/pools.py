"""The pools that gpuleak saw inside: their blocks, their totals and their segments."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from gpuleak.diagnosis.judge.constants import SUSPECT_STAGES
from gpuleak.diagnosis.node_view import NodeView
from gpuleak.diagnosis.series import Figures, Series
from gpuleak.trace.model import INSIDE, POOL_BLOCK, POOL_PIN, POOL_TOTAL, Holding


@dataclass
class Pool:
    """One allocator of one process, on one device or on the host."""

    total: Holding
    blocks: list[Holding] = field(default_factory=list)
    pins: list[Holding] = field(default_factory=list)
    segments: list[Holding] = field(default_factory=list)


def is_segment(holding: Holding) -> bool:
    """Whether it is a pool's own memory, for which the blocks inside and the reserve answer."""
    return bool(holding.pool) and holding.state != INSIDE


def takes_memory(holding: Holding) -> bool:
    """Whether its bytes are memory in use. No byte is in two such holdings."""
    return holding.kind == POOL_BLOCK or (holding.counted and not is_segment(holding))


def is_replaced(series: Series) -> bool:
    """Whether it is a few blocks that larger ones replace, so that its peak has a spare copy."""
    return bool(series.counts.max() < SUSPECT_STAGES) or is_enlarged(series)


def is_enlarged(series: Series) -> bool:
    """Whether its bytes about doubled while its blocks stayed as many."""
    counts, sizes = series.counts, series.size_bytes
    half, full = int((2 * sizes >= sizes.max()).argmax()), int(sizes.argmax())
    return bool(3 * sizes[half] < 2 * sizes[full] and 4 * counts[full] <= 5 * counts[half])


def half_piled(counts: Figures) -> int:
    """When half of a pile of blocks was there.

    Set-up on the same line, such as a compiler's search for kernels, may take far more before.
    """
    return int((2 * counts >= counts.max()).argmax())


def find_pools(view: NodeView) -> list[Pool]:
    def key(holding: Holding) -> tuple[object, ...]:
        return holding.holder.process, holding.pool, holding.memory, holding.device

    def by_pool(holdings: Iterable[Holding]) -> dict[tuple[object, ...], list[Holding]]:
        groups = defaultdict(list)
        for each in holdings:
            groups[key(each)].append(each)
        return groups

    if not (totals := view.holdings_of(POOL_TOTAL, INSIDE)):
        return []
    parts = (
        by_pool(view.holdings_of(POOL_BLOCK, INSIDE)),
        by_pool(view.holdings_of(POOL_PIN, INSIDE)),
        by_pool(each for each in view.selected_holdings if is_segment(each) and each.counted),
    )
    return [Pool(each, *(part[key(each)] for part in parts)) for each in totals]
