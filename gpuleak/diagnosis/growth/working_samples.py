"""Chooses the samples of a device that show the work, as against start-up and shutdown."""

from typing import NamedTuple

from gpuleak.diagnosis.growth.neighbours import without_unlisted_neighbours
from gpuleak.diagnosis.node_view import NodeView
from gpuleak.diagnosis.series import Figures
from gpuleak.trace.model import Sample

_LATEST_START_SHARE = 1 / 4


class DeviceUse(NamedTuple):
    """What the job did on one device."""

    view: NodeView
    device: int
    users: list[int]
    """The processes with a context on it."""
    traced_bytes: Figures
    growing_bytes: Figures | None
    """What has piled up on it at each moment. None if nothing does on its node."""


def working_samples(use: DeviceUse) -> list[Sample]:
    """The samples from the end of start-up to the end of the work, settled ones if possible."""
    view = use.view
    times_ns, samples = view.node.moments_ns, view.node.devices[use.device].samples
    if not use.users:
        return [each for each in samples if view.from_ns <= times_ns[each.moment] <= view.to_ns]
    # Until the processes are listed, a neighbour's memory would pass for no one's.
    first_own = next((each for each in samples if each.job_bytes), None)
    if first_own and first_own.others_bytes:
        samples = [each for each in samples if each.others_bytes is not None]
    samples = without_unlisted_neighbours(samples, view.times_ns)
    start_ns, end_ns = _start_up_end_ns(use), max(map(view.work_end_ns, use.users))
    working = [each for each in samples if start_ns <= times_ns[each.moment] <= end_ns]
    settled = [each for each in working if each.is_settled]
    return _from_true_start(use, samples, settled, start_ns) if len(settled) >= 2 else working


def _start_up_end_ns(use: DeviceUse) -> int:
    """When start-up ends, which is when the contexts exist.

    A process that joins after the growth began is overhead.
    """
    view, users = use.view, use.users
    ready_ns = sorted(
        max(view.node.processes[user].first_context_ns[use.device], view.work_start_ns(user))
        for user in users
    )
    level, share = (
        (use.traced_bytes, 0.9) if use.growing_bytes is None else (use.growing_bytes, 0.1)
    )
    limit_ns = min(map(view.work_end_ns, users))
    if most := level.max():
        limit_ns = min(limit_ns, view.node.moments_ns[(level > most * share).argmax()])
    # Nor is it start-up any longer when much of the work is done.
    if all(map(view.counts_work, users)):
        work = view.work(users)
        before = work[view.moment_at(ready_ns[0])]
        if work[-1] > before:
            late = work.searchsorted(before + _LATEST_START_SHARE * (work[-1] - before))
            limit_ns = min(limit_ns, view.node.moments_ns[late])
    return max((each for each in ready_ns if each <= limit_ns), default=ready_ns[0])


def _from_true_start(
    use: DeviceUse, samples: list[Sample], working: list[Sample], start_ns: int
) -> list[Sample]:
    """Puts start-up's last sample first, if the work began before the next was taken."""
    node, traced = use.view.node, use.traced_bytes
    users = (node.processes[user] for user in use.users)
    opened_ns = (max(each.first_context_ns[use.device], each.attached_ns or 0) for each in users)
    since_ns = max(each for each in opened_ns if each <= start_ns)
    earlier = [
        each
        for each in samples
        if each.is_settled and since_ns < node.moments_ns[each.moment] < start_ns
    ]
    at_start = traced[use.view.moment_at(start_ns)]
    if earlier and traced[earlier[-1].moment] == at_start != traced[working[0].moment]:
        return [earlier[-1], *working]
    return working
