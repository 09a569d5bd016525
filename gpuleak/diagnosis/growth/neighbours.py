"""Readings in which a new neighbour's memory was taken for the job's.

While the job has a device to itself, its processes are seldom listed, and all that the device
gains counts as the job's.
"""

from collections.abc import Sequence

from gpuleak.diagnosis.series import Figures
from gpuleak.trace.model import Sample

_LONGEST_UNLISTED_NS = 1_500_000_000


def without_unlisted_neighbours(samples: Sequence[Sample], times_ns: Figures) -> list[Sample]:
    """Where a list finds a neighbour, drops the readings just before that gave the job more."""
    kept: list[Sample] = []
    for sample in samples:
        since_ns = times_ns[sample.moment] - _LONGEST_UNLISTED_NS
        while (
            sample.others_bytes
            and kept
            and kept[-1].others_bytes == 0
            and (kept[-1].job_bytes or 0) > (sample.job_bytes or 0) > 0
            and times_ns[kept[-1].moment] > since_ns
        ):
            kept.pop()
        kept.append(sample)
    return kept
