"""What a window of a run left behind. One buffer is no trend, but it can be over a budget."""

from typing import NamedTuple

from gpuleak.diagnosis.model import StackFrame
from gpuleak.diagnosis.node_view import NodeView
from gpuleak.diagnosis.pools import takes_memory
from gpuleak.diagnosis.selection import Selection
from gpuleak.diagnosis.stacks.reading import Stacks
from gpuleak.trace.model import Trace


class Gain(NamedTuple):
    """How much one holding grew, and the line that holds it."""

    size_bytes: int
    kind: str
    state: str
    site: StackFrame | None


def find_gains(trace: Trace, selection: Selection) -> list[Gain]:
    """What each holding of the first node gained from first to last, the largest first."""
    view = NodeView(trace, trace.nodes[0], Stacks(trace), selection)
    gains = [
        Gain(int(sizes[-1] - sizes[0]), each.kind, each.state, view.stacks[each.holder.stack].site)
        for each in view.node.holdings
        if takes_memory(each) and len(sizes := view.series([each]).size_bytes)
    ]
    return sorted(gains, key=lambda gain: -gain.size_bytes)
