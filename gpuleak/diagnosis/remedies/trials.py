"""What a run under a remedy shows."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from gpuleak.diagnosis.model import LEAK, MISUSE, UNDECIDED, Diagnosis, Finding

STOPS_IT = "stops it"
OVERRIDDEN = "overridden by the command"
_SAME_WITHIN = 0.3
_LAST_POINTS = slice(-3, None)


class Trial(NamedTuple):
    """One run of `gpuleak fix`, and its result."""

    setting: str
    """The remedy that was tried. Empty for the job as it is."""
    line: str
    """The command line that ran."""
    diagnosis: Diagnosis | None
    seconds: float
    exit_status: int | None
    result: str
    timed_out: bool = False

    @property
    def lasting_growth_bytes(self) -> int | None:
        """How much the job had grown by the end of the work.

        The peak would count the buffers that were in flight.
        """
        if self.diagnosis is None or not any(each.timeline for each in self.diagnosis.devices):
            return None
        return _used_bytes(self, _LAST_POINTS) - _used_bytes(self, slice(1))

    @property
    def suspects(self) -> list[Finding]:
        """What a remedy is to stop: the failing findings, or else the undecided ones."""
        if self.diagnosis is None:
            return []
        undecided = [each for each in self.diagnosis.findings if each.verdict == UNDECIDED]
        return self.diagnosis.failing or undecided

    @property
    def leaked_bytes(self) -> int:
        findings = self.diagnosis.findings if self.diagnosis else ()
        return sum(each.size_bytes for each in findings if each.verdict == LEAK)


def untried(setting: str, result: str) -> Trial:
    """The row for a setting that was not run."""
    return Trial(setting, "", None, 0, None, result)


def judge_trial(trial: Trial, first: Trial | None) -> str:
    """A trial's result in words. `first` is the run without a remedy, or None for that run."""
    diagnosis, timed_out = trial.diagnosis, trial.timed_out
    if diagnosis is None:
        return "left no trace"
    if first is None:
        if diagnosis.failing:
            return "leaks"
        if diagnosis.verdict == UNDECIDED:
            return "undecided"
        return "not fully seen" if diagnosis.gaps else "no leak seen"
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
            "still leaks, less"
            if share < 1 - _SAME_WITHIN
            else "leaks more"
            if share > 1 + _SAME_WITHIN
            else "does nothing"
        )
    earlier_gaps = len(first.diagnosis.gaps) if first.diagnosis else 0
    if not diagnosis.call_count or len(diagnosis.gaps) > earlier_gaps:
        return "not fully seen"
    if any(each.verdict == UNDECIDED for each in diagnosis.findings):
        return "undecided"
    if _loses_as_much(trial, first):
        return "loses as much"
    # A job that stalls leaks nothing either.
    if was_cut_alike and first.diagnosis and diagnosis.call_count < first.diagnosis.call_count / 4:
        return "ran out of time"
    return STOPS_IT


def _loses_as_much(trial: Trial, first: Trial) -> bool:
    """Whether about as much is held as in the first run.

    A setting may only make the loss look bounded, as by causing all of it at the start.
    """
    if trial.diagnosis is None or first.diagnosis is None:
        return False
    leaks = [each for each in first.suspects if each.verdict != MISUSE]
    lost = [(sum(each.count for each in leaks), _gain(trial, first, leaks, lambda e: e.count))]
    if size_bytes := sum(each.size_bytes for each in leaks):
        lost = [(size_bytes, _gain(trial, first, leaks, lambda each: each.size_bytes))]
    if on_device := sum(each.size_bytes for each in leaks if each.memory == "device"):
        start, end = (_used_bytes(first, at) for at in (slice(1), _LAST_POINTS))
        lost.append((on_device, _used_bytes(trial, _LAST_POINTS) - max(end - on_device, start)))
    return any(before and now >= (1 - _SAME_WITHIN) * before for before, now in lost)


def _gain(
    trial: Trial, first: Trial, leaks: Sequence[Finding], amount: Callable[[Finding], int]
) -> int:
    """What findings of any verdict hold, beyond what they held beside the leaks."""
    memories = {each.memory for each in leaks}
    now, before = (
        sum(amount(e) for e in run.diagnosis.findings if e.memory in memories)
        if run.diagnosis
        else 0
        for run in (trial, first)
    )
    return now - before + sum(map(amount, leaks))


def _used_bytes(trial: Trial, points: slice) -> int:
    """The job's own memory on all its devices, at the lowest of those points."""
    return sum(
        min(
            point.used_bytes - others
            for point, others in zip(each.timeline[points], each.others_bytes[points], strict=True)
        )
        for each in (trial.diagnosis.devices if trial.diagnosis else ())
        if each.timeline
    )


def best(trials: Sequence[Trial]) -> Trial | None:
    """The trial to recommend: the first that works and is about as fast as any.

    The catalogue has the gentlest first.
    """
    working = [each for each in trials if each.result == STOPS_IT]
    fastest = min((each.seconds for each in working), default=0)
    return next((each for each in working if each.seconds <= 1.1 * fastest), None)
