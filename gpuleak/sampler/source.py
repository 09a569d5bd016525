"""What the sampler needs from one vendor's interface to its devices."""

from typing import Protocol

from gpuleak.sampler.node_log import Gpu, Reading


class SourceUnavailable(Exception):
    """The interface is absent, or has stopped working. The text says why."""


class Source(Protocol):
    """Making one, and each method, may raise SourceUnavailable."""

    driver_version: str
    gpus: list[Gpu]
    """At least one. Their UUIDs are the names that the hook gives the same devices."""

    def read(self, uuid: str, with_processes: bool) -> Reading:
        """The device's memory now, and if asked and possible, each process's part of it."""

    def pids_on(self, uuid: str) -> set[int]:
        """The processes that use the device."""
