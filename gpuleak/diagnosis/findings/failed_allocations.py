"""Allocations that ran out of memory."""

from collections.abc import Iterator

from gpuleak.diagnosis.causes import Cause
from gpuleak.diagnosis.findings.pool_state import pool_state
from gpuleak.diagnosis.model import FailedAllocation
from gpuleak.diagnosis.node_view import NodeView
from gpuleak.diagnosis.pools import Pool, find_pools, takes_memory
from gpuleak.trace.model import POOL_BLOCK, FailedCall, Failure


def _in_order(view: NodeView) -> list[tuple[Failure, FailedCall]]:
    failures = (failure for failure in view.failures if failure.out_of_memory)
    calls = [(failure, call) for failure in failures for call in failure.examples]
    # A pool fails because the driver did, in the same call, and says more.
    of_pools = {_line_of(view, each) for each, _ in calls if each.kind == POOL_BLOCK}
    calls = [e for e in calls if e[0].kind == POOL_BLOCK or _line_of(view, e[0]) not in of_pools]
    return sorted(calls, key=lambda pair: pair[1].time_ns)


def _line_of(view: NodeView, failure: Failure) -> tuple[int, object]:
    return failure.site.process, view.stacks[failure.site.stack].place


def _has_failed(pool: Pool, failure: Failure, call: FailedCall) -> bool:
    total = pool.total
    own = (POOL_BLOCK, total.pool, total.holder.process, total.device)
    return (failure.kind, failure.name, failure.site.process, call.device) == own


def failures_in(view: NodeView, pool: Pool) -> Iterator[FailedAllocation]:
    return (_describe(view, *each) for each in _in_order(view) if _has_failed(pool, *each))


def _describe(view: NodeView, failure: Failure, call: FailedCall) -> FailedAllocation:
    stack = view.stacks[failure.site.stack]
    pool = next((each for each in find_pools(view) if _has_failed(each, failure, call)), None)
    return FailedAllocation(
        call=failure.name,
        size_bytes=call.size_bytes,
        free_bytes=call.free_bytes,
        time_s=call.time_ns / 1e9,
        unix_s=view.node.start_unix_s + call.time_ns / 1e9,
        process=view.name(failure.site.process),
        site=stack.site,
        stack=stack.frames,
        device=None if call.device is None else view.node.devices[call.device].uuid,
        # After an attach, the blocks and segments from before it are not known.
        pool=pool_state(view, pool, call) if pool and not view.trace.attached else None,
    )


def failed_allocations(view: NodeView) -> Iterator[FailedAllocation]:
    """The first allocation from each stack that ran out of memory."""
    for failure, call in _in_order(view):
        if call is failure.examples[0]:
            yield _describe(view, failure, call)


def _free_bytes(view: NodeView, call: FailedCall) -> int:
    """Where the runtime could not say: by the last sample, less what was allocated since."""
    if call.free_bytes is not None or call.device is None:
        return call.free_bytes or 0
    device, moment = view.node.devices[call.device], view.moment_at(call.time_ns)
    earlier = [each for each in device.samples if each.is_settled and each.moment <= moment]
    if not (earlier and device.total_bytes):
        return 0
    here = (e for e in view.node.holdings if e.device == call.device and e.memory == "device")
    traced = view.series(each for each in here if each.counted).size_bytes
    since_bytes = int(traced[moment] - traced[earlier[-1].moment])
    return max(device.total_bytes - earlier[-1].used_bytes - since_bytes, 0)


def starved_by(cause: Cause) -> FailedAllocation | None:
    """The first failed allocation that the cause's bytes would have satisfied."""
    view = cause.view
    if cause.key.memory != "device":
        return None
    for failure, call in _in_order(view):
        nearby = (
            each for each in cause.holdings if each.device == call.device and takes_memory(each)
        )
        held_bytes = int(view.series(nearby).size_bytes[view.moment_at(call.time_ns)])
        # A call that failed although enough was free lacked something else, such as one piece.
        free_bytes = _free_bytes(view, call)
        lacking_bytes = call.size_bytes - (free_bytes if free_bytes < call.size_bytes else 0)
        if held_bytes and lacking_bytes <= held_bytes:
            return _describe(view, failure, call)
    return None


def left_by_error_path(cause: Cause) -> FailedAllocation | None:
    """A failed allocation in the function that made the cause's references, which all stayed."""
    view, counts = cause.view, cause.series.counts
    is_unused = cause.holdings[0].state == "unused"
    for failure in view.failures:
        is_nearby = view.stacks[failure.site.stack].place[:2] == cause.key.place[:2]
        if not (failure.out_of_memory and failure.examples and is_nearby and cause.stack.site):
            continue
        first, last = (view.moment_at(failure.examples[at].time_ns) for at in (0, -1))
        later = cause.series.low_counts[first + 1 : cause.work_end + 1]
        has_stayed = counts[first] > 0 and bool((later >= counts[first]).all())
        # Blocks that were never mapped are of no use; anything else must grow with each retry.
        if has_stayed and (counts[last] > counts[first] or (is_unused and failure.count > 1)):
            return _describe(view, failure, failure.examples[0])
    return None
