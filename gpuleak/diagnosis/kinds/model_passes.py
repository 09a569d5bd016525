"""Tells a model's weights, one pass's activations or gradients and one generation from a leak.

Each grows for as long as one call lasts, and a job may have done nothing else.
"""

from gpuleak.diagnosis.causes import Cause
from gpuleak.diagnosis.findings.keepers import has_collection, keeper_of
from gpuleak.diagnosis.findings.lasting_blocks import without_blocks_in_flight
from gpuleak.diagnosis.judge.evidence import Judgement
from gpuleak.diagnosis.model import BOUNDED, LEAK, UNDECIDED
from gpuleak.diagnosis.module_calls import backward_call, forward_call, is_all_that_ran, moving_call
from gpuleak.inside.buffers import GRAPH
from gpuleak.inside.keepers import UNNAMED

_WEIGHTS = Judgement(BOUNDED, "They are a model's weights.")
_ONE_PASS = Judgement(BOUNDED, "They are the activations of one call of a model.")
_GRADIENTS = Judgement(BOUNDED, "They are the gradients of one backward pass.")
PERHAPS_ONE_PASS = Judgement(
    UNDECIDED,
    "They may be the activations or gradients of one pass through a model. "
    "A run of several steps would decide.",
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
    view, holdings = cause.view, cause.holdings
    has_failed = view.trace.exit_status or view.ran_out_of_memory
    may_be_weights = judgement.verdict == UNDECIDED and has_failed
    if may_be_weights and is_all_that_ran(view, holdings, moving_call):
        keeper = keeper_of(holdings)
        return judgement if keeper and has_collection(keeper) else _WEIGHTS
    # A line such as `model.cuda()(batch)` has the weights too.
    computed = [e for e in holdings if not moving_call(view.stacks[e.holder.stack].frames)]
    holdings = computed or holdings
    is_backward = is_all_that_ran(view, holdings, backward_call)
    if not (is_backward or is_all_that_ran(view, holdings, forward_call)):
        return judgement
    keeper, frames = keeper_of(holdings), view.main_stack(holdings).frames
    if not (keeper and keeper.steps) or keeper.steps[0] == UNNAMED:
        return PERHAPS_ONE_PASS
    if is_backward and keeper.steps[-1] == "grad":
        return _GRADIENTS
    inside = frames[: -len(forward_call(frames))]
    if any(keeper.steps[0].startswith(f"{each.function}() local ") for each in inside):
        return _ONE_PASS
    # One result's graph looks the same after one call as after many that were chained.
    is_one_graph = keeper.steps[-1] == GRAPH and not has_collection(keeper)
    return PERHAPS_ONE_PASS if is_one_graph else judgement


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
