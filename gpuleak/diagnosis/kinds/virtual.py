"""Virtual memory that a process leaves behind: handles, mappings and address ranges."""

from collections.abc import Iterable, Iterator

from gpuleak.diagnosis.causes import Cause, JudgedCause, find_causes
from gpuleak.diagnosis.findings.failed_allocations import left_by_error_path
from gpuleak.diagnosis.judge.evidence import Judgement
from gpuleak.diagnosis.judge.folding import judge_causes
from gpuleak.diagnosis.kinds.pile_ups import judged_allocations
from gpuleak.diagnosis.model import LEAK
from gpuleak.diagnosis.node_view import NodeView
from gpuleak.diagnosis.stacks.libraries import POOLING_LIBRARIES

_RELEASE = "Call {0.release_handle} once for {0.create_handle}, and once more for each retain."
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
        "Call {0.free_range} for each.",
    ),
)


def find(view: NodeView) -> Iterator[JudgedCause]:
    for kind, references, state, summary, advice in _KINDS:
        is_sized = references != "address-range" and state != "retained"
        causes = find_causes(view, kind, references, state)
        for judged in _judge(causes, summary, advice.format(view.vendor)):
            yield judged if is_sized else judged._replace(measure="none")


def _judge(causes: Iterable[Cause], summary: str, advice: str) -> Iterator[JudgedCause]:
    others = []
    for cause in causes:
        # While its handle lives, a mapping is that handle's finding.
        if cause.holdings[0].kind == "memory-mapping" and not cause.series.low_bytes.any():
            continue
        # A pool keeps its blocks on purpose when it cannot get another.
        if cause.key.library not in POOLING_LIBRARIES and (failed := left_by_error_path(cause)):
            yield JudgedCause(cause, _ERROR_PATH, summary, (_UNDO,), failed_allocation=failed)
        else:
            others.append(cause)
    for cause, judgement in judge_causes(others):
        if cause.holdings[0].state == "private":
            yield judged_allocations(cause, judgement, summary, advice)
        else:
            yield JudgedCause(cause, judgement, summary, (advice,))
