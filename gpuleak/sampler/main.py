"""The sampler: a process of its own beside the job, so that a hanging NVML stops nothing else.

It reads its folder from stdin and says "ready" on stdout. Then it reads the job's pids, and stops
when told to. If stdin closes first, gpuleak was killed, and it goes on for as long as the job does.
"""

import os
import select
import signal
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from gpuleak.sampler.memory import MemorySampler
from gpuleak.sampler.node_log import (
    Death,
    Finished,
    GpuUser,
    Launches,
    NodeLogWriter,
    OuterPid,
    RayDriver,
    SamplerFailure,
    SourceFailure,
)
from gpuleak.sampler.process_watcher import ProcessWatcher
from gpuleak.sampler.ray_drivers import RayDriverSearch
from gpuleak.system import clock, procfs
from gpuleak.system.installation import HOOK_NAME
from gpuleak.system.journal_folder import JournalFolder
from gpuleak.system.journal_status import Identity, read_status
from gpuleak.system.log import describe_failure, join_log, logger
from gpuleak.system.vendors import VENDORS

_FIRST_READING_S = 2
_FAMILY_INTERVAL_S = 1.0
_SHARE_FOR_FAMILY = 1 / 300
"""Of the time, for finding the job's processes. That reads about all of a node's thousands."""


class Sampler:
    """Logs a job's processes and work clocks, while a second thread logs the devices."""

    def __init__(self, folder: JournalFolder) -> None:
        self._log = NodeLogWriter(folder.node_log)
        self._watcher = ProcessWatcher(folder.processes)
        self._journals = folder.processes
        self._launch_counts: dict[str, int] = {}
        self._pids: dict[str, int] = {}
        self._known_gpu_pids: set[int] = set()
        self._reported_pids: set[int] = set()
        is_attached = folder.read_run().attached
        self._memory = MemorySampler(self._log, is_attached=is_attached)
        self._has_tried = threading.Event()
        self._ray_drivers = RayDriverSearch(folder, is_attached)

    def sample_memory(self) -> None:
        self._memory.run(self._say_ready)

    def _say_ready(self) -> None:
        self._has_tried.set()
        os.write(1, b"ready\n")

    def run_reporting_failure(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:
            self._log.write(SamplerFailure(describe_failure(error)))

    def watch_job(self) -> None:
        roots: dict[int, int] = {}
        is_orphaned = False
        next_search = time.monotonic() + _FAMILY_INTERVAL_S / 4
        while True:
            sources = [self._watcher.alarm] if is_orphaned else [self._watcher.alarm, 0]
            if 0 in select.select(sources, [], [], self._watcher.pause_s)[0]:
                words = os.read(0, 1 << 16).split()
                if b"stop" in words:
                    break
                is_orphaned = not words
                roots |= {
                    pid: stat.start_ticks
                    for pid in map(int, words)
                    if (stat := procfs.read_stat(pid))
                }
            self._note_starts_and_ends()
            self._read_work_clocks()
            if time.monotonic() > next_search or not self._memory.gpu_pids <= self._known_gpu_pids:
                began_s = time.thread_time()
                # In a long job, an ended worker's pid comes round to a stranger.
                roots = {k: v for k, v in roots.items() if procfs.is_running(k, v)}
                family = procfs.family(*roots)
                self._note_gpu_users(family)
                if driver := self._ray_drivers.find(family):
                    self._log.write(RayDriver(driver))
                by_cost_s = (time.thread_time() - began_s) / _SHARE_FOR_FAMILY
                next_search = time.monotonic() + max(_FAMILY_INTERVAL_S, by_cost_s)
            if (
                is_orphaned
                and not self._watcher.living
                and not any(procfs.is_running(*each) for each in roots.items())
            ):
                break
        self._note_starts_and_ends(is_last=True)
        # A short job can end before it is known whether the devices can be read at all.
        self._has_tried.wait(_FIRST_READING_S)
        self._memory.list_once_more()
        if self._memory.is_stuck:
            self._log.write(SourceFailure("it stopped answering"))
        self._log.write(Finished(clock.now_ns()))

    def _note_starts_and_ends(self, is_last: bool = False) -> None:
        for name, identity in self._watcher.take_arrivals(asks_all=is_last).items():
            self._note_pid(name, identity)
            self._memory.note_arrival(pid := self._pids.get(name))
            # One that has a journal is no reason to search all of /proc.
            self._known_gpu_pids.update([pid] if pid else [])
        for name in self._watcher.take_deaths(asks_all=is_last):
            self._log.write(Death(name, clock.now_ns()))

    def _read_work_clocks(self) -> None:
        """Logs the clocks that moved. A job may go for hours without a record to carry its own."""
        statuses = {name: read_status(self._journals / name) for name in self._watcher.living}
        counts = {name: each.launch_count for name, each in statuses.items() if each}
        if moved := {k: v for k, v in counts.items() if v != self._launch_counts.get(k, 0)}:
            self._log.write(Launches(clock.now_ns(), moved))
        self._launch_counts = counts

    def _note_pid(self, journal: str, identity: Identity) -> None:
        if identity.pid_namespace == procfs.pid_namespace():
            self._pids[journal] = identity.pid
        elif pid := procfs.find_in_namespace(identity.pid_namespace, identity.pid):
            self._pids[journal] = pid
            self._log.write(OuterPid(journal, pid))
        else:
            logger.debug("the process of %s was not found outside its container", journal)

    def _note_gpu_users(self, family: Iterable[int]) -> None:
        gpu_pids = self._memory.gpu_pids
        self._known_gpu_pids |= gpu_pids
        traced = {self._pids.get(name) for name in self._watcher.living}
        for pid in set(family) - self._reported_pids:
            if pid in traced:
                continue
            maps = procfs.read_text(f"/proc/{pid}/maps")
            has_hook = HOOK_NAME in maps
            has_runtime = any(each.mapped_name in maps for each in VENDORS.values())
            if (pid in gpu_pids or (has_runtime and not has_hook)) and not _is_sampler(pid):
                self._reported_pids.add(pid)
                self._log.write(GpuUser(pid, procfs.read_name(pid), has_hook))


def _is_sampler(pid: int) -> bool:
    """A node agent's sampler descends from a rank, and may have loaded a runtime too."""
    return any("import gpuleak.sampler.main " in word for word in procfs.read_command(pid))


def main() -> None:
    # A scheduler signals every process of a job, and the job may outlive that.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, signal.SIG_IGN)
    join_log()
    # Unbuffered, to leave the lines that follow.
    with open(0, "rb", buffering=0, closefd=False) as stdin:
        root = os.fsdecode(bytes.fromhex(stdin.readline().decode()))
    if not root:
        return
    sampler = Sampler(JournalFolder(Path(root)))
    run = sampler.run_reporting_failure
    try:
        run(threading.Thread(target=run, args=[sampler.sample_memory], daemon=True).start)
        run(sampler.watch_job)
    finally:
        # An ordinary exit would wait for a thread that is stuck inside NVML.
        os._exit(0)


if __name__ == "__main__":
    main()
