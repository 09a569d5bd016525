"""Memory that one process allocates and keeps."""

from collections.abc import Iterator

from gpuleak.diagnosis.causes import Cause, JudgedCause, find_causes
from gpuleak.diagnosis.findings.lasting_blocks import without_blocks_in_flight
from gpuleak.diagnosis.judge.evidence import Judgement
from gpuleak.diagnosis.judge.folding import judge_causes
from gpuleak.diagnosis.model import LEAK
from gpuleak.diagnosis.node_view import NodeView
from gpuleak.diagnosis.stacks.libraries import POOLING_LIBRARIES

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


def find(view: NodeView) -> Iterator[JudgedCause]:
    for kind, references, summary in _PILES:
        for cause, judgement in judge_causes(find_causes(view, kind, references, "private")):
            lasting = without_blocks_in_flight(cause) if judgement.verdict == LEAK else cause
            yield judged_allocations(
                lasting, judgement, summary, "Free each when it is no longer needed."
            )


def judged_allocations(
    cause: Cause, judgement: Judgement, summary: str, advice: str
) -> JudgedCause:
    """Puts a pile of allocations into words, which differ for a caching allocator's blocks."""
    library = cause.key.library
    # A framework that allocates from the driver's pool shows each tensor, and hides nothing.
    if library not in POOLING_LIBRARIES or cause.holdings[0].kind == "pool-memory":
        return JudgedCause(cause, judgement, summary, (advice,))
    look_inside = (
        "The driver does not see inside this pool: the line above only made it grow, and the line "
        f"that keeps the memory may be another. To find that one, use {POOLING_LIBRARIES[library]}."
    )
    where = "pinned host " if cause.key.memory == "host" else ""
    summary = f"{{bytes}} in {{count}} block{{s}} of {library}'s {where}caching allocator"
    return JudgedCause(cause, judgement, summary, (look_inside,), labels=("Grew at", "Grew at"))
