"""Whether a pool's blocks came from one call of a PyTorch module or from a loop around it."""

from collections.abc import Sequence

from gpuleak.diagnosis.judge.constants import SUSPECT_STAGES
from gpuleak.diagnosis.node_view import NodeView
from gpuleak.diagnosis.series import gains_of
from gpuleak.diagnosis.stacks.call_paths import Frames
from gpuleak.trace.model import INSIDE, POOL_BLOCK, Holding

FORWARD, MOVE = "_call_impl", "_apply"
"""The methods of nn.Module's that run a forward pass, and that move its weights to a device."""


def callers_of(frames: Frames, method: str) -> Frames:
    """The callers of the outermost call of that method, if there is one."""
    calls = (
        at
        for at, each in enumerate(frames)
        if each.function == method and (each.file or "").endswith("nn/modules/module.py")
    )
    return frames[max(calls, default=len(frames)) + 1 :]


def is_all_that_ran(view: NodeView, holdings: Sequence[Holding], method: str) -> bool:
    """Whether nothing but that call made blocks meanwhile, as a loop around it would have."""
    if not (callers := callers_of(view.main_stack(holdings).frames, method)):
        return False
    arrivals = gains_of(view.series(holdings).entered).nonzero()[0]
    first, last = int(arrivals[0]), int(arrivals[-1])
    processes = {each.holder.process for each in holdings}
    others = (
        each
        for each in view.holdings_of(POOL_BLOCK, INSIDE)
        if each.holder.process in processes
        and callers_of(view.stacks[each.holder.stack].frames, method) != callers
    )
    return all(_count_arrivals(each, first, last) < SUSPECT_STAGES for each in others)


def is_from_many_passes(view: NodeView, holdings: Sequence[Holding]) -> bool:
    is_forward = bool(callers_of(view.main_stack(holdings).frames, FORWARD))
    return is_forward and not is_all_that_ran(view, holdings, FORWARD)


def _count_arrivals(holding: Holding, after: int, before: int) -> int:
    return len({each.entered for each in holding.levels if after < each.moment < before})
