"""A finding's growth in each step of a loop that sets no marks, by how often its lines ran."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from gpuleak.diagnosis.causes import Cause
from gpuleak.diagnosis.judge import constants as c
from gpuleak.diagnosis.node_view import NodeView
from gpuleak.trace.model import INSIDE, POOL_BLOCK, Holding

_TOLERANCE = 0.1
"""The hook writes a stack's count when that has risen by a sixteenth."""


def inferred_per_step(cause: Cause) -> float:
    """The bytes gained in each step by all its holders, or 0 if their steps are not clear."""
    gains = [_in_process(cause.view, each) for each in cause.by_holder.values()]
    return sum(gains) if all(gains) else 0


def _by_stack(holdings: Iterable[Holding]) -> dict[int, list[Holding]]:
    groups = defaultdict(list)
    for each in (each for each in holdings if each.levels):
        groups[each.holder.stack].append(each)
    return groups


def _runs(holdings: Sequence[Holding]) -> float:
    """How often a stack ran.

    It has a holding for each operation on its line, and a small one more where Python ran that
    operation in another way before it had warmed up.
    """
    made = [each.levels[-1].entered for each in holdings]
    return sum(made) / sum(2 * each >= max(made) for each in made)


def _in_process(view: NodeView, holdings: Sequence[Holding]) -> float:
    process = holdings[0].holder.process
    blocks = (e for e in view.holdings_of(POOL_BLOCK, INSIDE) if e.holder.process == process)
    # JAX is polled, which misses most of what comes and goes.
    if holdings[0].kind != POOL_BLOCK or holdings[0].pool == "JAX":
        return 0
    entered = view.series(holdings).entered
    midway = int(entered.searchsorted(entered[-1] / 2))
    # The same line may have made something lasting in its first step, such as gradients.
    holdings = [each for each in holdings if _rises_after(each, midway)] or holdings
    in_loop = [each for each in blocks if _runs_after(each, midway)]
    if not (steps := _count_steps(view, in_loop)):
        return 0
    largest = max(_by_stack(holdings).values(), key=lambda each: _kept_bytes(view, each))
    once_a_step = [each for each in in_loop if _are_close(each.levels[-1].entered, steps)]
    steps = _own_steps(_runs(largest), steps) * _share_of_loop(view, holdings, once_a_step)
    return _kept_bytes(view, holdings) / steps


def _share_of_loop(view: NodeView, holdings: Sequence[Holding], loop: Sequence[Holding]) -> float:
    """In how much of the loop they grew, if that was clearly not all of it."""
    sizes, made = view.series(holdings).size_bytes, view.series(loop).entered
    # The middle of a rise is clearer than its ends.
    early, late = ((sizes >= each * sizes.max()).argmax() for each in (1 / 4, 3 / 4))
    share = float(2 * (made[late] - made[early]) / max(int(made[-1]), 1))
    return share if 0 < share < 1 - 2 * _TOLERANCE else 1


def _runs_after(holding: Holding, moment: int) -> bool:
    """Whether it still made blocks then, as set-up does not."""
    before = max((each.entered for each in holding.levels if each.moment <= moment), default=0)
    return bool(holding.levels) and holding.levels[-1].entered > before


def _rises_after(holding: Holding, moment: int) -> bool:
    before = max((each.size_bytes for each in holding.levels if each.moment <= moment), default=0)
    return any(each.size_bytes > before for each in holding.levels)


def _kept_bytes(view: NodeView, holdings: Sequence[Holding]) -> int:
    return int(view.series(holdings).high_bytes.max())


def _own_steps(runs: float, steps: float) -> float:
    """A leaking stack's own count is exact, and is a multiple of the steps unless it skips some."""
    own = runs / max(round(runs / steps), 1)
    return own if _are_close(own, steps) else steps


def _count_steps(view: NodeView, blocks: Iterable[Holding]) -> float:
    """How often most lines of the loop's body ran, or 0 if they do not agree.

    The loop is in the outermost frame in which the busy stacks part.
    """
    runs = {stack: _runs(each) for stack, each in _by_stack(blocks).items()}
    busy = {at: view.stacks[at].frames[::-1] for at in runs if runs[at] >= c.LEAK_STEPS}
    layers = enumerate(zip(*busy.values(), strict=False))
    depth = next((at for at, frames in layers if len(set(frames)) > 1), 0)
    by_line = defaultdict(list)
    for stack, frames in busy.items():
        by_line[frames[depth : depth + 1]].append(runs[stack])
    counts = list(map(_line_runs, by_line.values()))
    agreeing = {each: sum(_are_close(other, each) for other in counts) for each in sorted(counts)}
    usual = max(agreeing, key=agreeing.__getitem__, default=0)
    # A backward pass or an optimizer makes many blocks from one stack, and never fewer than one.
    is_least = agreeing.get(usual, 0) > 1 and _are_close(min(counts), usual)
    return usual if is_least or 2 * agreeing.get(usual, 0) > len(counts) else 0


def _line_runs(runs: Sequence[float]) -> float:
    """That of a line's rarest stack, unless that only runs now and then, as a cache's miss does."""
    rarest, *others = sorted(runs)
    if len(others) > 1 and _are_close(others[0], others[1]):
        multiple = round(others[0] / rarest) * rarest
        return rarest if abs(multiple - others[0]) <= others[0] / 16 else others[0]
    return rarest


def _are_close(runs: float, steps: float) -> bool:
    return abs(runs - steps) <= _TOLERANCE * steps
