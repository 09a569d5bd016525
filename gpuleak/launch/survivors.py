"""Waits for the processes that a command leaves behind, such as servers and daemons."""

import time
from collections.abc import Callable

from gpuleak.launch.job import Supervisor
from gpuleak.system import procfs
from gpuleak.system.journal_folder import JournalFolder
from gpuleak.system.journal_status import any_being_written
from gpuleak.system.units import format_duration

_POLL_S = 0.1
_QUIET_S = 1.0


class _Survivors:
    """The processes that record in a folder, or will if they come to use a GPU.

    They are known by their environment. Adopting them instead would change whose children they are.
    """

    def __init__(self, folder: JournalFolder) -> None:
        self._folder = folder
        self.start_ticks: dict[int, int] = {}

    def are_left(self) -> bool:
        self.start_ticks = {
            pid: ticks for pid, ticks in self.start_ticks.items() if procfs.is_running(pid, ticks)
        } or self._search()
        return bool(self.start_ticks) or any_being_written(self._folder.processes)

    def _search(self) -> dict[int, int]:
        return {
            pid: stat.start_ticks
            for pid in procfs.all_pids()
            if self._folder.is_given_to(pid) and (stat := procfs.read_stat(pid))
        }


def has_survivors(folder: JournalFolder) -> bool:
    return _Survivors(folder).are_left()


def wait_for_survivors(
    supervisor: Supervisor,
    folder: JournalFolder,
    limit_s: float,
    say: Callable[[str], None],
    are_elsewhere: Callable[[], bool] | None = None,
) -> None:
    """Returns when none is left, after `limit_s`, or at a signal. It signals none of them."""
    survivors, began = _Survivors(folder), time.monotonic()
    was_empty = has_said = False
    while not supervisor.was_told_to_end:
        is_empty = not (survivors.are_left() or (are_elsewhere and are_elsewhere()))
        # One search can miss a process that forks and exits under it.
        if is_empty and was_empty:
            return
        was_empty, waited_s = is_empty, time.monotonic() - began
        if not is_empty and waited_s >= limit_s:
            say(f"processes still run after {format_duration(limit_s)}, and are left running")
            return
        if not (is_empty or has_said) and waited_s > _QUIET_S:
            pids = sorted(survivors.start_ticks)[:3]
            names = ", ".join(f"{procfs.read_text(f'/proc/{e}/comm')} (pid {e})" for e in pids)
            say(f"the command has ended; waiting for {names or 'its processes'}. Ctrl-C stops that")
            has_said = True
        supervisor.pause(_POLL_S)
