"""Counts how often a judge is wrong or undecided."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from gpuleak.diagnosis.diagnose import diagnose
from gpuleak.diagnosis.gate.policy import evaluate

PASSES, ACCUSES, UNDECIDED = "passes", "accuses", "undecided"


class Answer(NamedTuple):
    exit_status: int
    """Of `gpuleak check`."""
    is_undecided: bool


def gpuleak_answer(trace):
    diagnosis = diagnose(trace)
    assert not diagnosis.gaps, diagnosis.gaps
    return Answer(evaluate(diagnosis).exit_status, diagnosis.verdict == UNDECIDED)


def slope_answer(trace):
    """A line through the device's total: a leak if it rises by over 64 MiB, with t over 3."""
    node = trace.nodes[0]
    samples = [each for each in node.devices[0].samples if each.job_bytes]
    seconds = np.array([node.moments_ns[each.moment] for each in samples]) / 1e9
    (slope, _), covariance = np.polyfit(seconds, [e.used_bytes for e in samples], 1, cov=True)
    is_leak = slope * np.ptp(seconds) > 64 << 20 and slope**2 > 9 * covariance[0, 0]
    return Answer(int(is_leak), False)


class Score(NamedTuple):
    leaks: int
    healthy: int
    leaks_passed: int
    healthy_accused: int
    undecided: int

    @property
    def count(self):
        return self.leaks + self.healthy


def score(jobs_and_answers):
    counts = Counter()
    for job, answer in jobs_and_answers:
        counts[job.leaks] += 1
        counts[PASSES] += job.leaks and answer.exit_status == 0
        counts[ACCUSES] += not job.leaks and answer.exit_status == 1
        counts[UNDECIDED] += answer.is_undecided
    return Score(*(counts[each] for each in (True, False, PASSES, ACCUSES, UNDECIDED)))
