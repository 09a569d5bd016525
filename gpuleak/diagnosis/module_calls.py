"""Whether a pool's blocks came from one call into PyTorch or from a loop around it."""

from collections.abc import Callable, Sequence

from gpuleak.diagnosis.judge.constants import STRAGGLING_SHARE, SUSPECT_STAGES
from gpuleak.diagnosis.judge.histories import processes_of
from gpuleak.diagnosis.node_view import NodeView
from gpuleak.diagnosis.stacks.call_paths import Frames
from gpuleak.diagnosis.stacks.reading import StackReading
from gpuleak.trace.model import INSIDE, POOL_BLOCK, Holding

CallOf = Callable[[Frames], object]
"""Given a stack, what tells its call from others of that kind. False if it is in none."""
_CALLED_BY_THE_ENGINE = ("torch/utils/checkpoint.py", "torch/autograd/function.py")


def forward_call(frames: Frames) -> Frames:
    return _callers_of(frames, "_call_impl")


def moving_call(frames: Frames) -> Frames:
    """Such as `model.cuda()`."""
    return _callers_of(frames, "_apply")


def backward_call(frames: Frames) -> bool:
    """Its blocks have the stack of its first gradient, or else one of the engine's thread."""
    if frames and (frames[-1].file or "").endswith(_CALLED_BY_THE_ENGINE):
        return True
    functions = (each.function or "" for each in frames)
    return any(e == "_make_grads" or e.startswith("torch::autograd::Engine::") for e in functions)


def _callers_of(frames: Frames, method: str) -> Frames:
    """The callers of the outermost call of that method of nn.Module's, if there is one."""
    calls = (
        at
        for at, each in enumerate(frames)
        if each.function == method and (each.file or "").endswith("nn/modules/module.py")
    )
    return frames[max(calls, default=len(frames)) + 1 :]


def is_all_that_ran(view: NodeView, holdings: Sequence[Holding], call_of: CallOf) -> bool:
    """Whether nothing but their call made blocks meanwhile, as a loop around it would have."""
    if not (call := call_of(view.main_stack(holdings).frames)):
        return False

    def is_inside(holding: Holding) -> bool:
        return call_of(view.stacks[holding.holder.stack].frames) == call

    # One line may go on to other calls, as `model(batch).mean().backward()` does.
    entered = view.series(list(filter(is_inside, holdings))).entered
    # The hook may write a stack's last few blocks late.
    first, last = entered.searchsorted([1, (1 - STRAGGLING_SHARE) * entered[-1]])
    processes = processes_of(holdings)
    return all(
        _count_arrivals(each, first, last) < SUSPECT_STAGES or is_inside(each)
        for each in view.holdings_of(POOL_BLOCK, INSIDE)
        if each.holder.process in processes
    )


def is_from_many_passes(view: NodeView, holdings: Sequence[Holding]) -> bool:
    is_forward = bool(forward_call(view.main_stack(holdings).frames))
    return is_forward and not is_all_that_ran(view, holdings, forward_call)


def may_have_failed_at_loading(view: NodeView, stack: StackReading) -> bool:
    """A loop of the user's own that is stopped or runs out of memory is more likely a leak."""
    if forward_call(stack.frames):
        return False
    if stack.is_beneath_python_library:
        return bool(view.trace.exit_status or view.ran_out_of_memory)
    return view.trace.exit_status == 1 and not view.ran_out_of_memory


def _count_arrivals(holding: Holding, after: int, before: int) -> int:
    return len({each.entered for each in holding.levels if after < each.moment < before})
