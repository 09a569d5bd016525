"""The blocks that a framework's pool hands out, from the totals that the hook keeps of them.

Their bytes count in the pool's segments, which are ordinary allocations, and not again here.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from gpuleak.journal.events import ON_HOST, Call
from gpuleak.ledger.graph import Reference
from gpuleak.ledger.holdings import Ending, Holding, HoldingKey, Holdings, Site
from gpuleak.ledger.process import EARLIER, ProcessState

POOL_BLOCK, _TOTAL, _PIN = "pool-block", "pool-total", "pool-pin"
_RELEASED = Ending("call", 0, False)


class PoolName(NamedTuple):
    """One allocator on one device, as its process's records name it."""

    process: str
    name: str
    device: str | None
    is_on_host: bool


@dataclass(slots=True)
class BlockPool:
    memory: str
    device: str | None
    is_abandoned: bool = False
    """The hook found that its figures cannot be trusted."""
    holdings: dict[tuple[str, int], Holding] = field(default_factory=dict)
    """By kind and stack."""
    segment_sites: set[Site] = field(default_factory=set)
    cohorts: dict[tuple[int, int], tuple[int, int]] = field(default_factory=dict)
    """For a stack and one of the hook's periods: when the blocks that lasted came, and how many."""
    listed: dict[Reference, list[tuple[int, int]]] = field(default_factory=dict)
    """At a failure, the stack and size of each block in each segment."""


def _set_level(holdings: Holdings, holding: Holding, count: int, size_bytes: int) -> None:
    holding.count, holding.size_bytes = count, size_bytes
    holding.low_count = min(holding.low_count, count)
    holding.low_bytes = min(holding.low_bytes, size_bytes)
    _raise_peak(holdings, holding, count, size_bytes)


def _raise_peak(holdings: Holdings, holding: Holding, count: int, size_bytes: int) -> None:
    holding.high_bytes = max(holding.high_bytes, size_bytes)
    holding.peak_count = max(holding.peak_count, count)
    holding.peak_bytes = max(holding.peak_bytes, size_bytes)
    holdings.changed[holding] = None


@dataclass
class PoolBlocks:
    """A node's pools. hook/pools/pools.h lists their records."""

    pools: dict[PoolName, BlockPool] = field(default_factory=dict)

    def apply(self, holdings: Holdings, process: ProcessState, call: Call) -> None:
        pool, action = self.pool_of(call), call.type.action
        if action == "segment":
            _note_segment(pool, process, call.related, call.size_bytes)
        elif action == "abandon":
            pool.is_abandoned = True
        elif action == "displace":
            site = Site(call.process, 0)
            key = HoldingKey("displaced", POOL_BLOCK, "none", pool.device, False, site)
            holdings.adjust(holdings.find(key), call.handle, call.size_bytes)
        elif action == "live":
            if segment := process.containing(call.related):
                pool.listed.setdefault(segment, []).append((call.stack, call.size_bytes))
        elif action == "acquire":
            _note_pins(holdings, pool, call)
        elif action == "total":
            total = _holding(holdings, pool, call, _TOTAL, 0)
            _set_level(holdings, total, call.handle, call.size_bytes)
            _raise_peak(holdings, total, 0, call.related)
            total.entered += call.detail
        else:
            _apply_to_site(holdings, pool, process, call)

    def pool_of(self, call: Call) -> BlockPool:
        name = PoolName(call.process, call.type.name, call.device, bool(call.flags & ON_HOST))
        if name not in self.pools:
            self.pools[name] = BlockPool("host" if name.is_on_host else "device", call.device)
        return self.pools[name]

    def end_process(self, holdings: Holdings, process: str) -> None:
        for pool in (each for name, each in self.pools.items() if name.process == process):
            pool.cohorts.clear()
            for holding in (each for each in pool.holdings.values() if each.count):
                holding.endings[Ending("exit", 0, False)] = holding.count
                _set_level(holdings, holding, 0, 0)

    def names_by_segment(self) -> dict[Site, str]:
        """For each stack that has made a segment of a pool that is seen, that pool's name."""
        return {
            site: name.name
            for name, pool in self.pools.items()
            if not pool.is_abandoned
            for site in pool.segment_sites
        }

    def abandoned_keys(self) -> set[HoldingKey]:
        abandoned = (each for each in self.pools.values() if each.is_abandoned)
        return {each.key for pool in abandoned for each in pool.holdings.values()}


def _holding(holdings: Holdings, pool: BlockPool, call: Call, kind: str, stack: int) -> Holding:
    if (kind, stack) not in pool.holdings:
        site = Site(call.process, stack)
        key = HoldingKey(kind, "inside", pool.memory, pool.device, False, site, pool=call.type.name)
        pool.holdings[kind, stack] = holdings.find(key)
    return pool.holdings[kind, stack]


def _note_segment(pool: BlockPool, process: ProcessState, address: int, size_bytes: int) -> None:
    """Marks the memory that a block lies in. A pool that maps pages may need several for one."""
    segments = (process.containing(address), *process.starting_within(address, size_bytes))
    for segment in filter(None, segments):
        # All that came before an attach has one site, whether or not it is the pool's.
        if segment.state != EARLIER:
            pool.segment_sites.add(segment.site)
            if segment.allocation:
                pool.segment_sites.add(segment.allocation.made)
        if not pool.holdings:
            pool.memory, pool.device = segment.memory, segment.device


def _apply_to_site(holdings: Holdings, pool: BlockPool, process: ProcessState, call: Call) -> None:
    holding = _holding(holdings, pool, call, POOL_BLOCK, call.stack)
    if call.type.action == "peak":
        _note_segment(pool, process, call.related, 0)
        _raise_peak(holdings, holding, call.handle, call.size_bytes)
    elif call.type.action == "level":
        if call.handle < holding.count:
            holding.endings[_RELEASED] = (
                holding.endings.get(_RELEASED, 0) + holding.count - call.handle
            )
        _set_level(holdings, holding, call.handle, call.size_bytes)
        holding.entered += max(call.related - holding.entered, 0)
        period, count = divmod(call.detail, 1 << 32)
        if count:
            pool.cohorts[call.stack, period] = holding.lives.begin(count), count
    elif cohort := pool.cohorts.pop((call.stack, call.related), None):
        born, count = cohort
        holding.lives.end(born, min(call.handle, count))
        if count > call.handle:
            pool.cohorts[call.stack, call.related] = born, count - call.handle


def _note_pins(holdings: Holdings, pool: BlockPool, call: Call) -> None:
    """Shares each segment's unused bytes among its blocks, which keep it from being given back."""
    counts, sizes = Counter[int](), Counter[int]()
    for segment, blocks in pool.listed.items():
        unused_bytes = max(segment.size_bytes - sum(size for _, size in blocks), 0)
        for stack, _ in blocks:
            counts[stack] += 1
            sizes[stack] += unused_bytes // len(blocks)
    earlier = [stack for kind, stack in pool.holdings if kind == _PIN and pool.listed]
    for stack in dict.fromkeys((*earlier, *+sizes)):
        pin = _holding(holdings, pool, call, _PIN, stack)
        _set_level(holdings, pin, counts[stack], sizes[stack])
    pool.listed.clear()
