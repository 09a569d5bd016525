"""Decides when `attach --until-decided` has watched a job for long enough."""

from gpuleak.diagnosis.diagnose import diagnose
from gpuleak.diagnosis.model import UNDECIDED
from gpuleak.trace.model import Trace

_LEAST_WORK = 100
_LEAST_HEALTHY_S = 10
"""How long a job is watched before it is called healthy.

A leak shows by itself, whereas its absence takes some waiting to show.
"""


class VerdictWatcher:
    """Follows a running job's verdict.

    That counts once it has held while the work doubled, since a cache may just be filling.
    """

    def __init__(self) -> None:
        self._is_failing: bool | None = None
        self._since_work = 0.0

    def is_decided(self, trace: Trace) -> bool:
        """Whether the verdict now counts. Call it with each newer trace of the same run."""
        diagnosis = diagnose(trace)
        processes = [each for node in trace.nodes for each in node.processes]
        work: float = sum(sum(each.work) for each in processes)
        # Without the hook there is only time to go by.
        if not any(each.attached_ns for each in processes):
            work = _LEAST_WORK * diagnosis.duration_s
        # No further watching decides what came before an attach.
        is_open = any(
            each.verdict == UNDECIDED and not each.kind.startswith("earlier")
            for each in diagnosis.findings
        )
        is_failing = True if diagnosis.failing else None if is_open else False
        if is_failing != self._is_failing or self._since_work < _LEAST_WORK / 2:
            self._is_failing, self._since_work = is_failing, work
            return False
        is_clear = is_failing or (is_failing is False and diagnosis.duration_s >= _LEAST_HEALTHY_S)
        return is_clear and work >= 2 * self._since_work
