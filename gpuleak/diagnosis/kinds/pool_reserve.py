"""What a stream-ordered pool keeps beyond what is in use."""

from collections.abc import Iterator

import numpy as np

from gpuleak.diagnosis.causes import Cause, JudgedCause, find_causes
from gpuleak.diagnosis.growth.reconcile import DeviceAccount
from gpuleak.diagnosis.judge.evidence import Judgement
from gpuleak.diagnosis.model import BOUNDED
from gpuleak.diagnosis.node_view import NodeView
from gpuleak.system.units import MIB

_CHUNK_BYTES = 32 * MIB
_RESERVE = Judgement(BOUNDED, "A pool keeps freed memory up to its release threshold, for reuse.")
_ADVICE = "To get it back, lower the pool's release threshold or call cuMemPoolTrimTo."


def find(view: NodeView) -> Iterator[JudgedCause]:
    for cause in find_causes(view, "pool-reserve", "pool-reserve", "idle"):
        if cause.series.size_bytes.max() >= _CHUNK_BYTES and _outlasts_synchronisation(cause):
            summary = "{bytes} reserved and unused in {count} memory pool{s}"
            yield JudgedCause(
                cause, _RESERVE, summary, (_ADVICE,), labels=("First used", "First used")
            )


def _outlasts_synchronisation(cause: Cause) -> bool:
    """Whether the pool still had its reserve after a synchronisation.

    Synchronisations are not traced, so only NVML shows whether the pool gave it back.
    """
    view = cause.view
    for index in {holding.device for holding in cause.holdings}:
        if index is None or not view.node.devices[index].samples:
            return True
        account = DeviceAccount(view, index, ())
        readings = account.readings_of([e for e in account.device.samples if e.is_settled])
        surplus, idle = account.surplus_bytes(readings), cause.series.size_bytes[readings.moments]
        if (idle > 0).any() and np.median((surplus - surplus[0])[idle > 0]) >= _CHUNK_BYTES / 2:
            return True
    return False
