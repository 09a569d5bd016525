"""What a rank on another node must know of its job, in a form that survives any quoting."""

import os
import socket
import sys
from collections.abc import Sequence
from pathlib import Path

import msgspec

from gpuleak.system.log import log_path
from gpuleak.system.procfs import boot_id
from gpuleak.system.vendors import Simulation

NO_POOLS = {"GPULEAK_NO_POOLS": "1"}
"""Keeps the hook out of the frameworks' pools, in any process that has it."""


def _pool_variables() -> dict[str, str]:
    return {name: value for name, value in NO_POOLS.items() if name in os.environ}


class JobTicket(msgspec.Struct, frozen=True, array_like=True):
    """The settings of a run that its ranks and node agents need."""

    job: str
    parts: Path
    """The folder on the shared file system in which each node leaves its part of the trace."""
    simulated: Simulation = False
    journal_parent: Path | None = None
    with_source: bool = False
    output: Path | None = None
    """Where the last node to finish writes the trace, if no gpuleak waits outside the job."""
    member_count: int = 0
    log: Path | None = msgspec.field(default_factory=log_path)
    reclaim_from: tuple[bytes, ...] | None = None
    wait_s: float = 0
    """How long to wait for processes that outlive a rank."""
    metrics: Path | None = None
    """Where each node keeps its own metrics, if no gpuleak waits outside the job."""
    has_named_members: bool = False
    variables: dict[str, str] = msgspec.field(default_factory=_pool_variables)
    """For the hook, since neither Open MPI nor Ray passes our environment on."""

    def reclaiming(self, patterns: Sequence[str] | None) -> "JobTicket":
        encoded = None if patterns is None else tuple(map(os.fsencode, patterns))
        return msgspec.structs.replace(self, reclaim_from=encoded)

    @property
    def reclaim_patterns(self) -> list[str] | None:
        return None if self.reclaim_from is None else list(map(os.fsdecode, self.reclaim_from))

    def encode(self) -> str:
        """The ticket as hexadecimal fields with commas between.

        remote/restart_rank.c reads the first four.
        """
        search_path = ":".join(os.path.abspath(each) for each in sys.path if each)
        fields = (boot_id(), socket.gethostname(), sys.executable, search_path)
        own = msgspec.msgpack.encode(self, enc_hook=os.fsencode)
        return ",".join(os.fsencode(each).hex() for each in (*fields, own))

    @classmethod
    def decode(cls, text: str) -> "JobTicket":
        own = bytes.fromhex(text.split(",")[4])
        return msgspec.msgpack.decode(own, type=cls, dec_hook=lambda _, raw: Path(os.fsdecode(raw)))
