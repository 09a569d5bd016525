"""Memory that one process allocates and keeps."""

import itertools
from collections.abc import Iterator

from gpuleak.diagnosis.causes import Case, Cause, find_causes
from gpuleak.diagnosis.libraries import POOLING_LIBRARIES
from gpuleak.diagnosis.model import BOUNDED
from gpuleak.diagnosis.node_view import NodeView
from gpuleak.diagnosis.trend import KEPT, LIBRARY_SET_UP, POOLED, Judgement, Standard

_FEWEST_IN_A_CACHE = 4
_CONNECTING_LIBRARIES = ("NCCL", "NVSHMEM", "UCC", "CUDA libraries", "Triton")
_LOADING_FUNCTIONS = frozenset(("_apply", "load_state_dict", "from_pretrained"))
_PILES = (
    ("allocation-pile-up", "device-memory", "{bytes} in {count} live allocation{s}"),
    ("allocation-pile-up", "managed-memory", "{bytes} in {count} live managed allocation{s}"),
    ("allocation-pile-up", "host-memory", "{bytes} in {count} pinned host allocation{s}"),
    (
        "pool-allocation-pile-up",
        "pool-memory",
        "{bytes} in {count} live pool or graph allocation{s}",
    ),
)


def find(view: NodeView) -> Iterator[Case]:
    for kind, references, summary in _PILES:
        for cause in find_causes(view, kind, references, "private"):
            if case := allocation_case(cause, summary, "Free each when it is no longer needed."):
                yield case


def allocation_case(cause: Cause, summary: str, advice: str) -> Case | None:
    library = cause.key.library
    if not (judgement := judge_pile(cause)):
        return None
    # A framework that allocates from the driver's pool shows each tensor, and hides nothing.
    if library not in POOLING_LIBRARIES or cause.holdings[0].kind == "pool-memory":
        return Case(cause, judgement, summary, (advice,))
    look_inside = (
        "The driver does not see inside this pool: the line above only made it grow, and the line "
        f"that keeps the memory may be another. To find that one, use {POOLING_LIBRARIES[library]}."
    )
    where = "pinned host " if cause.key.memory == "host" else ""
    summary = f"{{bytes}} in {{count}} block{{s}} of {library}'s {where}caching allocator"
    return Case(cause, judgement, summary, (look_inside,), labels=("Grew at", "Grew at"))


def judge_pile(cause: Cause, standard: Standard | None = None) -> Judgement | None:
    """None for a program's ordinary buffers: a few from one line, or none that last."""
    if sum(holding.peak_count for holding in cause.holdings) < 2:
        return None
    standard = standard or _usual_standard(cause)
    judgement = cause.judge_by_trend(standard)
    if judgement and standard is POOLED and _is_loading_a_model(cause):
        judgement = Judgement(BOUNDED, "It grew while a model was loaded.")
    if judgement and judgement.verdict == BOUNDED:
        kept = max(0 if each.is_sweep else each.lasting_count for each in cause.histories)
        return judgement if kept >= _FEWEST_IN_A_CACHE else None
    return judgement


def _usual_standard(cause: Cause) -> Standard:
    if cause.key.library in _CONNECTING_LIBRARIES:
        return LIBRARY_SET_UP
    is_owned = cause.holdings[0].state in ("private", "unused")
    return POOLED if cause.key.library in POOLING_LIBRARIES and is_owned else KEPT


def _is_loading_a_model(cause: Cause) -> bool:
    """A large checkpoint can take most of a short job, and looks like a leak while it does."""
    inner = itertools.takewhile(lambda frame: frame != cause.stack.site, cause.stack.frames)
    return any(frame.is_python and frame.function in _LOADING_FUNCTIONS for frame in inner)
