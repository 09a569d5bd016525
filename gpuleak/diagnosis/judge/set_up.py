"""A small program may do little but make its buffers, so that making them is all its work."""

from gpuleak.diagnosis.judge import constants as c
from gpuleak.diagnosis.judge.evidence import History, Judgement, LevelTraits
from gpuleak.diagnosis.model import BOUNDED, UNDECIDED

_IN_ONE_GO = Judgement(BOUNDED, "It was made in one go, as set-up is.", is_rare=True)
_PERHAPS = Judgement(
    UNDECIDED,
    "The program did little but make these, which may be its set-up. "
    "A run that goes on to compute would decide.",
)


def allowing_for_set_up(history: History, subject: LevelTraits, judgement: Judgement) -> Judgement:
    """Softens a judgement on references that were made with no computing in between."""
    entered = history.series.entered
    last = history.series.last_arrival()
    made = int(entered[-1] - entered[0]) + 1
    work_each = (history.work[last] - history.work[0]) / max(made - 1, 1)
    if not last or work_each > c.WORK_TO_MAKE or history.is_in_iterations or judgement.is_peak:
        return judgement
    is_quick = history.times_ns[last] - history.times_ns[0] < c.BURST_NS
    is_expected = subject.was_given_back or subject.is_indirect
    is_explained = subject.was_given_back or (subject.is_indirect and subject.is_mixed)
    if made < subject.fewest_steps and (is_quick or is_explained):
        return _IN_ONE_GO
    if made < c.CERTAIN_STEPS and is_quick:
        return _IN_ONE_GO if is_expected else _PERHAPS
    # With nothing at all between them. A library may load its kernels so, which takes a while.
    is_loading = subject.is_indirect and not history.series.size_bytes.any()
    if round(work_each) < 2 and (is_loading or (is_quick and is_expected)):
        return _IN_ONE_GO
    # With one copy each it is a loader as much as a loop, and with more it computes.
    is_filling = round(work_each) <= 2 and subject.was_given_back
    return _PERHAPS if is_filling or (is_quick and subject.is_indirect) else judgement
