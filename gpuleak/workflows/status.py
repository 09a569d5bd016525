"""Diagnoses a job that may still run."""

from msgspec.structs import replace

from gpuleak.diagnosis.diagnose import diagnose
from gpuleak.reports.status import Status
from gpuleak.trace.model import Trace

_OTHER_RANKS = "Nothing was recorded for rank(s)"


def status_of(trace: Trace, is_running: bool, is_one_node: bool = False) -> Status:
    """With `is_one_node` the status is that node's alone, and does not miss the others' ranks."""
    diagnosis = diagnose(trace)
    if is_one_node:
        gaps = tuple(each for each in diagnosis.gaps if not each.startswith(_OTHER_RANKS))
        diagnosis = replace(diagnosis, gaps=gaps)
    nodes = trace.nodes if is_running else ()
    running = [node for node in nodes for gap in node.gaps if gap.code == "unfinished"]
    as_of_unix_s = min((node.end_unix_s for node in running), default=diagnosis.end_unix_s)
    return Status(diagnosis, is_running, as_of_unix_s, len(diagnosis.gaps) - len(running))
