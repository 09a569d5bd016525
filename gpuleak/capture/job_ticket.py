"""What a rank on another node must know of its job, in a form that survives any quoting."""

import os
import socket
import sys

import msgspec

from gpuleak.capture.procfs import boot_id


class JobTicket(msgspec.Struct, frozen=True):
    job: str
    parts: str
    """The folder on the shared file system in which each node leaves its part of the trace."""
    simulated: bool = False
    journal_parent: str | None = None
    with_source: bool = False
    output: str | None = None
    """Where the last node to finish writes the trace, if no gpuleak waits outside the job."""
    member_count: int = 0

    def encode(self) -> str:
        """remote/arrival.c reads the first four fields."""
        search_path = ":".join(os.path.abspath(each) for each in sys.path if each)
        fields = (boot_id(), socket.gethostname(), sys.executable, search_path)
        own = "\0".join("" if each is None else str(each) for each in msgspec.structs.astuple(self))
        return ",".join(os.fsencode(each).hex() for each in (*fields, own))

    @classmethod
    def decode(cls, text: str) -> "JobTicket":
        fields = os.fsdecode(bytes.fromhex(text.split(",")[4])).split("\0")
        job, parts, simulated, journal_parent, with_source, output, member_count = fields
        return cls(
            job,
            parts,
            simulated == "True",
            journal_parent or None,
            with_source == "True",
            output or None,
            int(member_count),
        )
