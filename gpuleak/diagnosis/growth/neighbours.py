"""Readings in which a new neighbour's memory was taken for the job's.

While the job has a device to itself, its processes are seldom listed, and all that the device
gains counts as the job's.
"""

from collections.abc import Sequence
from itertools import takewhile

from gpuleak.diagnosis.series import Figures
from gpuleak.trace.model import Sample

_LONGEST_UNLISTED_NS = 1_500_000_000


def without_unlisted_neighbours(samples: Sequence[Sample], times_ns: Figures) -> list[Sample]:
    """Where a list finds a neighbour, drops the readings just before that gave the job more."""
    kept: list[Sample] = []
    for sample in samples:
        if sample.others_bytes and kept and kept[-1].others_bytes == 0:
            since = times_ns.searchsorted(times_ns[sample.moment] - _LONGEST_UNLISTED_NS)
            alone = takewhile(lambda each: each.others_bytes == 0, reversed(kept))
            recent = [each for each in alone if each.moment >= since]
            del kept[len(kept) - _count_too_high(recent, sample) :]
        kept.append(sample)
    return kept


def _count_too_high(latest_first: Sequence[Sample], listed: Sample) -> int:
    sizes = [each.job_bytes or 0 for each in latest_first]
    if listed.job_bytes:
        return len(list(takewhile(listed.job_bytes.__lt__, sizes)))
    # The job has ended. It had no more than its last figure, less the neighbour's.
    last = next((at for at, each in enumerate(latest_first) if each.is_settled), len(sizes))
    most_bytes = max(sizes[last : last + 1], default=0) - (listed.others_bytes or 0)
    return last + len(list(takewhile(most_bytes.__lt__, sizes[last:]))) if most_bytes > 0 else 0
