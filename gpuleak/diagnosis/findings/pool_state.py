"""What a pool and its device held when the pool could not allocate."""

from collections import Counter
from collections.abc import Iterable

from gpuleak.diagnosis.model import LineBytes, PoolState, StackFrame
from gpuleak.diagnosis.node_view import NodeView
from gpuleak.diagnosis.pools import Pool
from gpuleak.trace.model import FailedCall, Holding, Level

_MOST_LINES = 5


def pool_state(view: NodeView, pool: Pool, call: FailedCall) -> PoolState:
    moment = view.moment_at(call.time_ns)
    return PoolState(
        name=pool.total.pool,
        live_bytes=_bytes_at([pool.total], moment),
        reserved_bytes=_bytes_at(pool.segments, moment) or None,
        live=_by_line(view, pool.blocks, moment),
        pinned=_by_line(view, pool.pins, moment),
        other_processes_bytes=_in_other_processes(view, pool.total, moment),
    )


def _level_at(holding: Holding, moment: int) -> Level | None:
    return next((each for each in reversed(holding.levels) if each.moment <= moment), None)


def _bytes_at(holdings: Iterable[Holding], moment: int) -> int:
    return sum(level.size_bytes for each in holdings if (level := _level_at(each, moment)))


def _by_line(view: NodeView, holdings: Iterable[Holding], moment: int) -> tuple[LineBytes, ...]:
    sizes, counts = Counter[StackFrame | None](), Counter[StackFrame | None]()
    for holding in holdings:
        if (level := _level_at(holding, moment)) and level.size_bytes:
            site = view.stacks[holding.holder.stack].site
            sizes[site] += level.size_bytes
            counts[site] += level.count
    return tuple(
        LineBytes(site, size, counts[site]) for site, size in sizes.most_common(_MOST_LINES)
    )


def _in_other_processes(view: NodeView, total: Holding, moment: int) -> int | None:
    """Those outside the job by the last sample, and the job's own by their traced calls."""
    if total.device is None:
        return None
    samples = view.node.devices[total.device].samples
    known = [each for each in samples if each.moment <= moment and each.job_bytes]
    peers = (
        each
        for each in view.node.holdings
        if each.counted
        and (each.device, each.memory) == (total.device, "device")
        and each.holder.process != total.holder.process
    )
    return (known[-1].others_bytes or 0) + _bytes_at(peers, moment) if known else None
