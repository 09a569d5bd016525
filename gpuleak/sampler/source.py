"""What the sampler needs from one vendor's interface to its devices."""

from collections.abc import Callable
from typing import Protocol

from gpuleak.sampler.node_log import Gpu, Reading
from gpuleak.system import clock

SIMULATED_VERSION = "simulated"
"""What each stand-in gives for its driver's version."""


class SourceUnavailable(Exception):
    """The interface is absent, or has stopped working. The text says why."""

    def __init__(self, reason: str, reasons: dict[str, str] | None = None) -> None:
        super().__init__(reason)
        self.reasons = reasons or {}
        """By vendor, if there is no source at all."""


class Source(Protocol):
    """Making one, and each method, may raise SourceUnavailable."""

    driver_version: str
    gpus: list[Gpu]
    """At least one. Their UUIDs are the names that the hook gives the same devices."""

    def read(self, uuid: str, with_processes: bool) -> Reading:
        """The device's memory now, and if asked and possible, each process's part of it."""

    def pids_on(self, uuid: str) -> set[int]:
        """The processes that use the device."""


def take_reading(
    uuid: str,
    read_used: Callable[[], int],
    read_charges: Callable[[], dict[int, int] | None] | None,
) -> Reading:
    """Reads the device, and if the processes are wanted too, the device again after them."""
    begin_ns = clock.now_ns()
    used_bytes = read_used()
    bytes_by_pid = read_charges() if read_charges else None
    is_steady = not read_charges or used_bytes == read_used()
    return Reading(uuid, begin_ns, clock.now_ns(), used_bytes, bytes_by_pid, is_steady)
