"""Finds the trace of a job that is still running."""

import contextlib
import time
from pathlib import Path

from gpuleak.errors import GpuleakError
from gpuleak.system import procfs
from gpuleak.system.journal_folder import JournalFolder
from gpuleak.trace.model import Trace
from gpuleak.trace.reader import read_trace
from gpuleak.workflows.cluster.merge import merge_parts, with_parts
from gpuleak.workflows.cluster.parts import Parts
from gpuleak.workflows.journal_link import journal_link_path

_FIRST_TRACE_WAIT_S = 30


def running_folder(path: Path) -> JournalFolder | None:
    """The journal folder of a job that still runs, or None.

    `path` is where the trace will be written, or the journal folder itself.
    """
    for folder in (JournalFolder(journal_link_path(path)), JournalFolder(path)):
        with contextlib.suppress(GpuleakError):
            if procfs.is_running(*folder.read_run().recorder):
                return folder
    return None


def is_running(path: Path) -> bool:
    """Whether the job that will write `path` still runs, here or on nodes that write parts."""
    if running_folder(path):
        return True
    # Its gpuleak ran on this machine, and was killed.
    if JournalFolder(journal_link_path(path)).run_file.exists():
        return False
    parts = Parts.newest_beside(path)
    return parts is not None and parts.is_being_written()


def read_current(path: Path) -> Trace:
    """Reads the newest trace for a path: a running job's so far, unmerged parts, or the file."""
    deadline = time.monotonic() + _FIRST_TRACE_WAIT_S
    while folder := running_folder(path):
        # The job may end between the two steps.
        with contextlib.suppress(GpuleakError):
            parts = Parts.beside(path, folder.job)
            return with_parts(read_trace(folder.latest_trace), parts, waits=False)[0]
        if time.monotonic() > deadline:
            raise GpuleakError(
                f"The job has saved nothing yet. Check the free space in {folder.root}."
            )
        time.sleep(0.1)
    if unmerged := Parts.newest_beside(path):
        return merge_parts(unmerged, path)[0]
    link = journal_link_path(path)
    if link.is_symlink() and not path.exists():
        raise GpuleakError(
            f"{path} was not written: its gpuleak was killed, or runs on another machine. "
            f"On that machine, run `gpuleak recover` on {link}."
        )
    return read_trace(path, lazily=True)
