"""Notices a Ray driver whose workers run on a cluster that the hook does not reach."""

import contextlib
import os
from collections.abc import Collection

from gpuleak.system import procfs
from gpuleak.system.journal_folder import JournalFolder

NO_RAY = "GPULEAK_NO_RAY"
_OBJECT_STORE = "/plasma"
"""In the name of a file that a process maps once it has connected. An import alone does not."""


class RayDriverSearch:
    """Looks among a job's processes until it has found one such driver, or Ray itself."""

    def __init__(self, folder: JournalFolder, is_attached: bool) -> None:
        self._folder = folder
        self._is_over = NO_RAY in os.environ or is_attached

    def find(self, family: Collection[int]) -> int | None:
        if self._is_over or self._folder.ray_mark.exists():
            return None
        connected = [pid for pid in family if _is_connected(pid)]
        if not connected:
            return None
        self._is_over = True
        raylets = [pid for pid in procfs.all_pids() if procfs.read_name(pid) == "raylet"]
        # A Ray that the job started passes the hook on to its workers.
        if not raylets or any(map(self._folder.is_given_to, raylets)):
            return None
        parents = (stat.parent for stat in map(procfs.read_stat, connected) if stat)
        are_workers = any(each in raylets for each in parents)
        return None if are_workers else connected[0]


def _is_connected(pid: int) -> bool:
    # Reading a process's maps holds up its own mapping calls, so only Python's are read.
    with contextlib.suppress(OSError):
        if "python" in os.path.basename(os.readlink(f"/proc/{pid}/exe")):
            maps = procfs.read_text(f"/proc/{pid}/maps")
            return "/_raylet." in maps and _OBJECT_STORE in maps
    return False
