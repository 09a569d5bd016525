"""The pools that gpuleak saw inside: their blocks, their totals and their segments."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from gpuleak.diagnosis.node_view import NodeView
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
