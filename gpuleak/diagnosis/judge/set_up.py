"""Keeps a program's set-up from being called a leak.

A small program may do little but make its buffers, so that making them is all its work.
"""

from gpuleak.diagnosis.judge import constants as c
from gpuleak.diagnosis.judge.evidence import History, Judgement, LevelTraits
from gpuleak.diagnosis.model import BOUNDED, UNDECIDED

_IN_ONE_GO = Judgement(BOUNDED, "It was made in one go, as set-up is.", is_rare=True)
PERHAPS_SET_UP = Judgement(
    UNDECIDED,
    "The program did little but make these, which may be its set-up. "
    "A run that goes on to compute would decide.",
)


def _work_while_making(history: History, last: int) -> float:
    """The moment that has the last ones may have much later work too, so most set the pace."""
    work, entered = history.work - history.work[0], history.series.entered
    most, whole = entered[max(last - 1, 0)] - entered[0], entered[last] - entered[0]
    if 2 * most <= whole:
        return float(work[last])
    return float(min(work[last], work[last - 1] * whole / most))


def allowing_for_set_up(history: History, traits: LevelTraits, judgement: Judgement) -> Judgement:
    """Softens a judgement on references that were made with no computing in between."""
    entered = history.series.entered
    last = history.series.last_arrival()
    made = int(entered[-1] - entered[0]) + 1
    # One line inside a pool may stand for a whole model, whose temporaries are computing too.
    kept = int(history.series.counts.max())
    made = kept if traits.is_pooled and made > c.MOST_MADE_FOR_ONE * kept > 0 else made
    work_each = _work_while_making(history, last) / max(made - 1, 1)
    if not last or history.is_in_iterations or judgement.is_peak:
        return judgement
    is_quick = history.times_ns[last] - history.times_ns[0] < c.BURST_NS
    if work_each > c.WORK_TO_MAKE:
        # The moment that has a library's last few objects may have its first copies too.
        is_few = made < traits.fewest_steps and not history.series.size_bytes.any()
        return _IN_ONE_GO if traits.is_indirect and is_few and is_quick else judgement
    is_expected = traits.was_given_back or traits.is_indirect
    is_explained = traits.was_given_back or (traits.is_indirect and traits.is_mixed)
    if made < traits.fewest_steps and (is_quick or is_explained):
        return _IN_ONE_GO
    if made < c.CERTAIN_STEPS and is_quick:
        return _IN_ONE_GO if is_expected else PERHAPS_SET_UP
    # With nothing at all between them. A library may load its kernels so, which takes a while.
    is_loading = traits.is_indirect and not history.series.size_bytes.any()
    if round(work_each) < 2 and (is_loading or (is_quick and is_expected)):
        return _IN_ONE_GO
    # With one copy each it is a loader as much as a loop, and with more it computes.
    may_be_loaded = traits.was_given_back or traits.was_cut_short
    is_filling = round(work_each) <= 2 and may_be_loaded and not traits.is_computed
    return PERHAPS_SET_UP if is_filling or (is_quick and traits.is_indirect) else judgement
