"""Tells a model's weights, one forward pass's activations and one generation's cache from a leak.

Each grows for as long as one call lasts, and a job may have done nothing else.
"""

from gpuleak.diagnosis.causes import Cause
from gpuleak.diagnosis.findings.keepers import keeper_of
from gpuleak.diagnosis.findings.lasting_blocks import without_blocks_in_flight
from gpuleak.diagnosis.judge.constants import SUSPECT_STAGES
from gpuleak.diagnosis.judge.evidence import Judgement
from gpuleak.diagnosis.model import BOUNDED, LEAK, UNDECIDED, StackFrame
from gpuleak.diagnosis.node_view import NodeView
from gpuleak.diagnosis.series import gains_of
from gpuleak.inside.keepers import UNNAMED
from gpuleak.trace.model import INSIDE, POOL_BLOCK, Holding

_WEIGHTS = Judgement(BOUNDED, "They are a model's weights.")
_ONE_PASS = Judgement(BOUNDED, "They are the activations of one call of a model.")
PERHAPS_ONE_PASS = Judgement(
    UNDECIDED,
    "They may be the activations of one call of a model. A run of several steps would decide.",
)
_ONE_GENERATION = Judgement(
    UNDECIDED,
    "A library replaced them with ever larger ones, as it does a cache of keys and values, and "
    "they went in the end. A run that starts afresh several times would decide.",
    is_peak=True,
)
ADVICE = "If the job ran out of memory here, use a smaller batch or checkpoint the activations."


def allowing_for_models(cause: Cause, judgement: Judgement) -> Judgement:
    if judgement.verdict == BOUNDED or judgement.is_peak:
        return judgement
    if judgement.verdict == LEAK and _is_enlarged_by_a_library(cause):
        return _ONE_GENERATION
    has_failed = cause.view.trace.exit_status or cause.view.failures
    if judgement.verdict == UNDECIDED and has_failed and _is_all_that_ran(cause, "_apply"):
        return _WEIGHTS
    if not _is_all_that_ran(cause, "_call_impl"):
        return judgement
    keeper, frames = keeper_of(cause.holdings), cause.stack.frames
    if not (keeper and keeper.steps) or keeper.steps[0] == UNNAMED:
        return PERHAPS_ONE_PASS
    inside = frames[: -len(_outside(frames, "_call_impl"))]
    is_own = any(keeper.steps[0].startswith(f"{each.function}() local ") for each in inside)
    return _ONE_PASS if is_own else judgement


def _is_enlarged_by_a_library(cause: Cause) -> bool:
    """Whether what a library's stack kept doubled in as many blocks, and then went."""
    largest = max(without_blocks_in_flight(cause).holdings, key=lambda each: each.peak_bytes)
    counts, sizes, *_ = cause.view.series([largest])
    half, full = int((2 * sizes >= sizes.max()).argmax()), int(sizes.argmax())
    return cause.view.stacks[largest.holder.stack].is_beneath_python_library and bool(
        3 * sizes[half] < 2 * sizes[full]
        and 4 * counts[full] <= 5 * counts[half]
        and 2 * sizes[-1] < sizes[full]
    )


def _outside(frames: tuple[StackFrame, ...], method: str) -> tuple[StackFrame, ...]:
    """The callers of the outermost call of that method of nn.Module's, if there is one."""
    calls = (
        at
        for at, each in enumerate(frames)
        if each.function == method and (each.file or "").endswith("nn/modules/module.py")
    )
    return frames[max(calls, default=len(frames)) + 1 :]


def _is_all_that_ran(cause: Cause, method: str) -> bool:
    """Whether nothing but that call made blocks meanwhile, as a loop around it would have."""
    view = cause.view
    if not (callers := _outside(cause.stack.frames, method)):
        return False
    arrivals = gains_of(cause.series.entered).nonzero()[0]
    first, last = int(arrivals[0]), int(arrivals[-1])
    others = (
        each
        for each in view.holdings_of(POOL_BLOCK, INSIDE)
        if each.holder.process in cause.by_holder and not _is_under(view, each, method, callers)
    )
    return all(_count_arrivals(each, first, last) < SUSPECT_STAGES for each in others)


def _is_under(
    view: NodeView, holding: Holding, method: str, callers: tuple[StackFrame, ...]
) -> bool:
    return _outside(view.stacks[holding.holder.stack].frames, method) == callers


def _count_arrivals(holding: Holding, after: int, before: int) -> int:
    return len({each.entered for each in holding.levels if after < each.moment < before})
