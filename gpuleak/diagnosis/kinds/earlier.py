"""Imports that a process already had when gpuleak attached."""

from collections.abc import Iterator

from gpuleak.diagnosis.causes import JudgedCause, find_causes
from gpuleak.diagnosis.judge.evidence import Judgement
from gpuleak.diagnosis.model import BOUNDED, UNDECIDED
from gpuleak.diagnosis.node_view import NodeView

_STRANDED = Judgement(
    UNDECIDED,
    "No process on the node's GPUs has an allocation of their sizes, so their owners freed them. "
    "Whether they piled up was not seen.",
)
_CLOSED = Judgement(BOUNDED, "Their holder closed them all while gpuleak was attached.")
_UNKNOWN = Judgement(BOUNDED, "Whether their owners still have them is not known.")
_NOUN = "{count} IPC mapping{s} from before the attach"


def find(view: NodeView) -> Iterator[JudgedCause]:
    sorted_out_at = None
    for cause in find_causes(
        view, "earlier-stranded-ipc-mapping", "ipc-mapping", "earlier-stranded"
    ):
        sorted_out_at = int(cause.series.entered.argmax())
        judgement = _STRANDED if cause.series.counts[cause.work_end] else _CLOSED
        yield JudgedCause(cause, judgement, "{bytes} stranded in " + _NOUN, offers_remedies=False)
    for cause in find_causes(view, "earlier-ipc-mapping", "ipc-mapping", "earlier"):
        # At their peak these still include the ones that were then shown to be stranded.
        if sorted_out_at is None or cause.series.counts[sorted_out_at]:
            summary = "{bytes} in " + _NOUN
            yield JudgedCause(cause, _UNKNOWN, summary, offers_remedies=False, moment=sorted_out_at)
