"""Whether a run passes."""

from typing import NamedTuple

from gpuleak.diagnosis.model import UNDECIDED, Diagnosis
from gpuleak.units import MIB, format_bytes, format_exit

PASSED, FAILED, INCONCLUSIVE = 0, 1, 3
UNDECIDED_LIMIT_BYTES = 64 * MIB


class Ruling(NamedTuple):
    exit_status: int
    reason: str


def rule(diagnosis: Diagnosis) -> Ruling:
    if count := len(diagnosis.failing):
        return Ruling(FAILED, f"{count} failing finding{'s' * (count > 1)}")
    if diagnosis.exit_status:
        return Ruling(INCONCLUSIVE, f"the command {format_exit(diagnosis.exit_status)}")
    if diagnosis.gaps:
        return Ruling(INCONCLUSIVE, "part of the run was not seen")
    undecided = sum(each.size_bytes for each in diagnosis.findings if each.verdict == UNDECIDED)
    if undecided > UNDECIDED_LIMIT_BYTES:
        limit = format_bytes(UNDECIDED_LIMIT_BYTES)
        return Ruling(INCONCLUSIVE, f"{format_bytes(undecided)} is undecided, more than {limit}")
    return Ruling(PASSED, "no leak or misuse in the traced calls")
