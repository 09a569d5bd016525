"""Virtual memory that a process leaves behind: handles, mappings and address ranges."""

from collections.abc import Iterator

from gpuleak.diagnosis.causes import Case, Cause, find_causes
from gpuleak.diagnosis.failed_allocations import left_by_error_path
from gpuleak.diagnosis.kinds.pile_ups import allocation_case, judge_pile
from gpuleak.diagnosis.libraries import POOLING_LIBRARIES
from gpuleak.diagnosis.model import LEAK
from gpuleak.diagnosis.node_view import NodeView
from gpuleak.diagnosis.trend import Judgement

_RELEASE = "Call cuMemRelease once for cuMemCreate, and once more for each retain."
_UNDO = "When an allocation fails, undo what was reserved, created and mapped before it."
_ERROR_PATH = Judgement(LEAK, "It was left behind when an allocation ran out of memory.")

_KINDS = (
    (
        "unmapped-handle",
        "memory-handle",
        "unmapped",
        "{bytes} unmapped, with {count} reference{s} left",
        _RELEASE,
    ),
    (
        "unused-handle",
        "memory-handle",
        "unused",
        "{bytes} in {count} block{s} that nothing maps",
        _RELEASE,
    ),
    (
        "retain-pile-up",
        "memory-handle",
        "retained",
        "{count} retained handle{s} of mapped memory",
        _RELEASE,
    ),
    (
        "block-pile-up",
        "memory-handle",
        "private",
        "{bytes} in {count} mapped block{s}",
        "Unmap and release each.",
    ),
    (
        "mapping-pile-up",
        "memory-mapping",
        "private",
        "{bytes} in {count} released block{s}, still mapped",
        "Unmap each.",
    ),
    (
        "address-range-pile-up",
        "address-range",
        "open",
        "{bytes} of address space in {count} reserved range{s}",
        "Call cuMemAddressFree for each.",
    ),
)


def find(view: NodeView) -> Iterator[Case]:
    for kind, references, state, summary, advice in _KINDS:
        for cause in find_causes(view, kind, references, state):
            if case := _judge(cause, summary, advice):
                is_sized = references != "address-range" and state != "retained"
                yield case if is_sized else case._replace(measure="none")


def _judge(cause: Cause, summary: str, advice: str) -> Case | None:
    kind, state = cause.holdings[0].kind, cause.holdings[0].state
    # While its handle lives, a mapping is that handle's finding.
    if kind == "memory-mapping" and not cause.series.low_bytes.any():
        return None
    # A pool's ranges are as large as the device, and it keeps one for each stream.
    if kind == "address-range" and cause.key.library in POOLING_LIBRARIES:
        return None
    is_pooled = cause.key.library in POOLING_LIBRARIES
    if not is_pooled and (failed := left_by_error_path(cause)):
        return Case(cause, _ERROR_PATH, summary, (_UNDO,), failed_allocation=failed)
    if state == "private":
        return allocation_case(cause, summary, advice)
    judgement = judge_pile(cause)
    return judgement and Case(cause, judgement, summary, (advice,))
