"""A journal without calls, for a process that is watched through the device's figures alone."""

import fcntl
import os
from collections.abc import Iterable
from urllib.parse import quote_from_bytes

from gpuleak.attach.targets import Target
from gpuleak.system.clock import now_ns
from gpuleak.system.journal_folder import JournalFolder
from gpuleak.system.journal_status import status_without_hook


class UntracedProcess:
    """Keeps the journal of a process without the hook, and is renewed and ended like an Injection.

    `settings` names the variables that may be recorded.
    """

    def __init__(
        self, target: Target, folder: JournalFolder, reason: str, settings: Iterable[str]
    ) -> None:
        self.target = target
        self.journal = folder.processes / f"{target.identity}-{target.start_ticks}-999"
        self.journal.mkdir(mode=0o700)
        lines = [("program", target.program), ("observed", str(target.pid), reason)]
        environment = target.environment
        lines += [("setting", f"{e}={environment[e]}") for e in settings if e in environment]
        (self.journal / "definitions").write_text(
            "".join("\t".join(quote_from_bytes(os.fsencode(e)) for e in at) + "\n" for at in lines)
        )
        self._start_ns = now_ns()
        self._status = open(self.journal / "status", "xb", buffering=0)  # noqa: SIM115
        fcntl.flock(self._status, fcntl.LOCK_EX)
        self._status.write(status_without_hook(self._start_ns, 0))

    def renew(self) -> None:
        if not self.target.is_running:
            self.close()

    def end_at(self, time_ns: int) -> None:
        if not self._status.closed:
            os.pwrite(self._status.fileno(), status_without_hook(self._start_ns, time_ns), 0)
        self.close()

    def close(self) -> None:
        self._status.close()
