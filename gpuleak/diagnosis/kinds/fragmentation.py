"""What a framework's pool reserves beyond the most that was ever live in it."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from gpuleak.diagnosis.causes import Cause, CauseKey, JudgedCause
from gpuleak.diagnosis.findings.failed_allocations import failures_in
from gpuleak.diagnosis.judge.evidence import Judgement
from gpuleak.diagnosis.model import BOUNDED, LEAK, FailedAllocation
from gpuleak.diagnosis.node_view import NodeView
from gpuleak.diagnosis.pools import Pool, find_pools
from gpuleak.diagnosis.series import Figures, Series, gains_of
from gpuleak.diagnosis.stacks.reading import NOWHERE
from gpuleak.system.units import MIB
from gpuleak.trace.model import INSIDE, Holding, Level

KIND = "pool-fragmentation"
_SHOWN_BYTES, _SHOWN_SHARE = 256 * MIB, 1 / 4
"""Every pool rounds up. Less than this, or than this share of the reserve, is not worth a word."""
_STARVING_SHARE = 1 / 10
"""With less of the reserve unused than this, a job that ran out of memory was simply too large."""

_KEPT = Judgement(
    BOUNDED, "The pool keeps freed blocks for reuse, and later sizes did not fit them."
)
_STARVED = Judgement(
    LEAK, "The pool had enough unused for an allocation that failed, but in pieces."
)
_ADVICE = (
    "Use fewer different sizes, for instance by padding, and make long-lived blocks before "
    "short-lived ones."
)


def find(view: NodeView) -> Iterator[JudgedCause]:
    found = defaultdict(list)
    for pool in (each for each in find_pools(view) if each.segments):
        reserved, live = view.series(pool.segments).size_bytes, view.series([pool.total])
        unused = (reserved - _most_live(pool, live)).clip(min=0)
        if starved := next(filter(_was_starved, failures_in(view, pool)), None):
            unused = (reserved - live.size_bytes).clip(min=0)
        if starved or unused.max() >= max(_SHOWN_BYTES, _SHOWN_SHARE * reserved.max()):
            key = CauseKey(KIND, pool.total.memory, pool.total.pool, None, NOWHERE)
            found[key].append((_as_holding(pool, unused), starved))
    for key, parts in found.items():
        failed = next((starved for _, starved in parts if starved), None)
        name = key.library.replace("{", "{{").replace("}", "}}")
        yield JudgedCause(
            Cause(key, view, [holding for holding, _ in parts]),
            _STARVED if failed else _KEPT,
            f"{{bytes}} reserved and unused in {name}'s pool",
            (_ADVICE,),
            failed_allocation=failed,
            moment=view.moment_at(round(failed.time_s * 1e9)) if failed else None,
        )


def _most_live(pool: Pool, live: Series) -> Figures:
    """By the pool's next total, which is written later than the segments that it filled."""
    most: Figures = np.maximum.accumulate(live.high_bytes)
    written = [each.moment for each in pool.total.levels]
    following = np.searchsorted(written, np.arange(len(most)), "right")
    return most.take(np.array([*written, len(most) - 1])[following])


def _was_starved(failed: FailedAllocation) -> bool:
    if not (failed.pool and failed.pool.reserved_bytes):
        return False
    unused_bytes = failed.pool.reserved_bytes - failed.pool.live_bytes
    return unused_bytes >= max(failed.size_bytes, _STARVING_SHARE * failed.pool.reserved_bytes)


def _as_holding(pool: Pool, sizes: Figures) -> Holding:
    total, changes = pool.total, np.flatnonzero(gains_of(sizes)).tolist()
    levels = [Level(at, 1, int(sizes[at]), 1, int(sizes[at]), 1) for at in changes]
    return Holding(
        KIND, INSIDE, total.memory, False, total.holder, levels, total.device, pool=total.pool
    )
