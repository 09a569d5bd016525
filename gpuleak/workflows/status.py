"""Diagnoses a job that may still run."""

from gpuleak.diagnosis.diagnose import diagnose
from gpuleak.reports.status import Status
from gpuleak.trace.model import Trace


def status_of(trace: Trace, is_running: bool) -> Status:
    diagnosis = diagnose(trace)
    running = [node for node in trace.nodes for gap in node.gaps if gap.code == "unfinished"]
    running = running if is_running else []
    as_of_unix_s = min((node.end_unix_s for node in running), default=diagnosis.end_unix_s)
    return Status(diagnosis, is_running, as_of_unix_s, len(diagnosis.gaps) - len(running))
