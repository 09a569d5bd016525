"""Streams, modules and other objects that pile up. Their bytes are their measured cost."""

from collections.abc import Iterator

from gpuleak.diagnosis.causes import Case, find_causes
from gpuleak.diagnosis.kinds.pile_ups import judge_pile
from gpuleak.diagnosis.model import LEAK, UNDECIDED
from gpuleak.diagnosis.node_view import NodeView
from gpuleak.diagnosis.trend import KEPT, LIBRARY_SET_UP

_NOUNS = {
    "array": "array",
    "context": "context",
    "event": "event",
    "executable-graph": "executable graph",
    "module": "module",
    "multicast": "multicast object",
    "pool": "memory pool",
    "stream": "stream",
    "surface": "surface",
    "texture": "texture",
}


def find(view: NodeView) -> Iterator[Case]:
    for kind, noun in _NOUNS.items():
        for cause in find_causes(view, f"{kind}-pile-up", kind, "open private mapped"):
            judgement = judge_pile(cause, LIBRARY_SET_UP if cause.stack.is_known_library else KEPT)
            # A bounded set of them is what "driver overhead" means; a few free ones are nothing.
            has_cost = any(holding.overhead_bytes for holding in cause.holdings)
            if judgement and (
                judgement.verdict == LEAK or (judgement.verdict == UNDECIDED and has_cost)
            ):
                summary = f"{{count}} {noun}{{s}}" + ", costing {bytes}" * has_cost
                advice = f"Destroy each {noun} when it is no longer needed, or reuse one."
                yield Case(cause, judgement, summary, (advice,), "overhead", ("Made by", "Made by"))
