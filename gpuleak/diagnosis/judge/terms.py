"""Judges a term of the growth line, which has bytes and no references."""

from typing import NamedTuple

import numpy as np

from gpuleak.diagnosis.growth.reconcile import DeviceAccount
from gpuleak.diagnosis.judge import constants as c
from gpuleak.diagnosis.judge.evidence import Judgement, LevelTraits
from gpuleak.diagnosis.judge.histories import histories_of
from gpuleak.diagnosis.judge.verdicts import judge, worst
from gpuleak.diagnosis.model import BOUNDED, LEAK, UNDECIDED
from gpuleak.diagnosis.series import Figures, bare_series

_IN_TURN = Judgement(
    UNDECIDED,
    "It rose as processes started one after another, and each may have its own limit. "
    "A run in which they work twice as long would decide.",
)


class Rise(NamedTuple):
    """A term that rose: its verdict, its size and its rate."""

    judgement: Judgement
    size_bytes: int
    bytes_per_s: float


def judge_term(account: DeviceAccount, figures: Figures, is_mixed: bool) -> Rise | None:
    """How a term rose, from its figure at each of the account's samples.

    None if it is bounded, or within what a device's figure moves by itself.
    """
    if not account.users or not len(figures) or np.ptp(figures) <= c.NOISE_BYTES:
        return None
    view, is_settled = account.view, np.array([each.is_settled for each in account.samples])
    moments, figures = account.readings.moments[is_settled], figures[is_settled]
    if len(figures) < c.SUSPECT_STAGES or np.ptp(figures) <= c.NOISE_BYTES:
        return None
    latest = np.maximum(np.searchsorted(moments, np.arange(len(view.times_ns)), "right") - 1, 0)
    sizes = figures[latest] - figures.min()
    work = _work(account, sizes)
    working = range(moments[0] + 1, moments[-1] + 1)
    histories = list(histories_of(view, bare_series(sizes), work, working))
    judgement = worst(judge(each, LevelTraits(is_mixed)) for each in histories)
    if judgement is None or judgement.verdict == BOUNDED:
        return None
    # Traced allocations in flight wander, and their own paths have been judged.
    if is_mixed and judgement.wanders:
        return None
    if judgement.verdict == LEAK and not is_mixed and _have_joined_late(account, work):
        judgement = _IN_TURN
    top = int(np.argmax(figures))
    start = int(np.argmin(figures[: top + 1]))
    after_set_up = work[moments] >= work[moments[0]] + c.SET_UP_SHARE * np.ptp(work[moments])
    mapped = account.traced_bytes[moments] + account.readings.others_bytes[is_settled]
    noise_bytes = c.NOISE_BYTES + c.PAGE_TABLE_SHARE * np.ptp(mapped[after_set_up])
    if np.ptp(figures[after_set_up]) <= noise_bytes or top == start:
        return None
    seconds = int(view.times_ns[moments[top]] - view.times_ns[moments[start]]) / 1e9
    size_bytes = int(figures[top] - figures[start])
    return Rise(judgement, size_bytes, size_bytes / seconds if seconds else 0)


def _work(account: DeviceAccount, sizes: Figures) -> Figures:
    view = account.view
    if not all(map(view.counts_work, account.users)):
        return view.times_ns
    # What grows unseen may also work unseen, so each rise is a step of work itself.
    work: Figures = view.work(account.users) + np.cumsum(np.diff(sizes, prepend=sizes[0]) > 0)
    return work


def _have_joined_late(account: DeviceAccount, work: Figures) -> bool:
    """Whether a good share of the work is that of processes which began well after the others."""
    late = np.searchsorted(work, work[0] + c.SHORT_CALM_SHARE * (work[-1] - work[0]))
    clocks = [account.view.work([user]) for user in account.users]
    joined = sum(each[-1] for each in clocks if each[late] < c.SET_UP_SHARE / 2 * each[-1])
    return bool(joined > c.SHORT_CALM_SHARE * sum(each[-1] for each in clocks))
