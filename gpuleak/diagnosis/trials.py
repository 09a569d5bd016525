"""What a run under a remedy shows."""

from collections.abc import Sequence
from typing import NamedTuple

from gpuleak.diagnosis.model import LEAK, UNDECIDED, Diagnosis

STOPS_IT = "stops it"
OVERRIDDEN = "overridden by the command"


class Trial(NamedTuple):
    setting: str
    """Empty for the job as it is."""
    line: str
    diagnosis: Diagnosis | None
    seconds: float
    exit_status: int | None
    result: str
    timed_out: bool = False

    @property
    def lasting_growth_bytes(self) -> int | None:
        """At the end of the work. The peak would count the buffers that were in flight."""
        timelines = (
            [each.timeline for each in self.diagnosis.devices if each.timeline]
            if self.diagnosis
            else []
        )
        gains = (
            min(point.used_bytes for point in each[-3:]) - each[0].used_bytes for each in timelines
        )
        return sum(gains) if timelines else None

    @property
    def leaked_bytes(self) -> int:
        findings = self.diagnosis.findings if self.diagnosis else ()
        return sum(each.size_bytes for each in findings if each.verdict == LEAK)


def untried(setting: str, result: str) -> Trial:
    return Trial(setting, "", None, 0, None, result)


def judge_trial(trial: Trial, first: Trial | None) -> str:
    diagnosis, timed_out = trial.diagnosis, trial.timed_out
    if diagnosis is None:
        return "left no trace"
    if first is None:
        return (
            "leaks" if diagnosis.failing else "not fully seen" if diagnosis.gaps else "no leak seen"
        )
    # Under a time limit that every run reaches, the runs can still be compared.
    was_cut_alike = timed_out and first.timed_out
    if timed_out and not was_cut_alike:
        return "ran out of time"
    is_same_failure = diagnosis.failing and trial.exit_status == first.exit_status
    if trial.exit_status and not was_cut_alike and not is_same_failure:
        return "crashes the job"
    if diagnosis.failing:
        share = trial.leaked_bytes / first.leaked_bytes if first.leaked_bytes else 1
        return (
            "still leaks, less" if share < 0.7 else "leaks more" if share > 1.3 else "does nothing"
        )
    earlier_gaps = len(first.diagnosis.gaps) if first.diagnosis else 0
    if not diagnosis.call_count or len(diagnosis.gaps) > earlier_gaps:
        return "not fully seen"
    if any(each.verdict == UNDECIDED for each in diagnosis.findings):
        return "undecided"
    # A job that stalls leaks nothing either.
    if was_cut_alike and first.diagnosis and diagnosis.call_count < first.diagnosis.call_count / 4:
        return "ran out of time"
    return STOPS_IT


def best(trials: Sequence[Trial]) -> Trial | None:
    """The first that works and is about as fast as any: the catalogue has the gentlest first."""
    working = [each for each in trials if each.result == STOPS_IT]
    fastest = min((each.seconds for each in working), default=0)
    return next((each for each in working if each.seconds <= 1.1 * fastest), None)
