"""Allocations that were shared and never freed. Nothing is stranded, yet they pile up."""

from collections.abc import Iterator

from gpuleak.diagnosis.causes import Cause, JudgedCause, find_causes
from gpuleak.diagnosis.judge.folding import judge_causes
from gpuleak.diagnosis.node_view import NodeView

_BY_STATE = {
    "mapped": (
        "export-still-mapped",
        "{bytes} in {count} exported allocation{s}, still mapped by a peer",
        "Have the consumer drop what it received, or copy what it wants to keep.",
    ),
    "exported": (
        "export-never-opened",
        "{bytes} in {count} exported allocation{s} that no traced process opened",
        "Export only what a consumer will open: an exporter may wait for ever to hear of a close.",
    ),
    "closed": (
        "export-never-freed",
        "{bytes} in {count} exported allocation{s}, closed by all and never freed",
        "Free each once its importers have closed it. In PyTorch, export once for each consumer: "
        "a handle that is rebuilt several times makes its counter miss zero.",
    ),
}


def find(view: NodeView) -> Iterator[JudgedCause]:
    for state, (kind, summary, advice) in _BY_STATE.items():
        for cause, judgement in judge_causes(
            find_causes(view, kind, "device-memory memory-handle", state)
        ):
            if state != "exported" or not _were_all_opened(cause):
                yield JudgedCause(cause, judgement, summary, (advice,), offers_remedies=False)


def _were_all_opened(cause: Cause) -> bool:
    """Whether every export was opened in the end.

    An owner may export its buffers as its last work, and its peer open them afterwards.
    """
    return not any(each.endings or each.levels[-1].count for each in cause.holdings if each.levels)
