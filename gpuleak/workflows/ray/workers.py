"""A Ray job's workers: which of them joined, which still run, and what Ray calls them."""

import contextlib
import socket
import time
from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from gpuleak.launch import rendezvous
from gpuleak.system import procfs
from gpuleak.system.journal_folder import JournalFolder
from gpuleak.trace.model import Node, Trace
from gpuleak.workflows.ray.folder import RayFolder, Worker

ENDING_S = 5
"""How long Ray gets to end a job's workers after its driver."""
_IDLE_S = 60
_PREFIX = "ray-worker "


def member_name(pid: int) -> str:
    """A worker's name among its node's members. No other process has it."""
    stat = procfs.read_stat(pid)
    return f"{_PREFIX}{pid} {stat.start_ticks if stat else 0} {socket.gethostname()}"


def is_worker(member: str) -> bool:
    return member.startswith(_PREFIX)


def places_of(members: Iterable[str]) -> set[tuple[str, int]]:
    """The host and pid of each member that is a worker."""
    fields = (each.split(" ", 3) for each in members if is_worker(each))
    return {(host, int(pid)) for _, pid, _, host in fields}


class NodeWorkers:
    """The workers that joined one journal folder.

    No process of gpuleak's stands between Ray and a worker to say when it ends, so /proc is asked.
    """

    def __init__(self, folder: JournalFolder, shared: RayFolder) -> None:
        self._folder, self._shared = folder, shared
        self.names: set[str] = set()
        self._living: dict[int, int] = {}
        self._busy_s = self._invited_s = time.monotonic()

    def living(self) -> list[int]:
        """The pids of those that still run."""
        with contextlib.suppress(FileNotFoundError):
            for each in rendezvous.read_members(self._folder):
                if is_worker(each.name) and each.name not in self.names:
                    self.names.add(each.name)
                    self._living[each.pid] = int(each.name.split()[2])
        self._living = {k: v for k, v in self._living.items() if procfs.is_running(k, v)}
        return list(self._living)

    def need_agent(self) -> bool:
        """Whether the node's agent must stay.

        It outlasts a pause between workers, since Ray may start one for each task. It does not
        outlast the job for a detached actor's sake.
        """
        now_s, is_busy = time.monotonic(), bool(self.living())
        if not self.names:
            return False
        self._busy_s = now_s if is_busy else self._busy_s
        if self._shared.invitation.exists():
            self._invited_s = now_s
            return now_s - self._busy_s < _IDLE_S
        return is_busy and now_s - self._invited_s < ENDING_S


def with_actor_names(trace: Trace, workers: Iterable[Worker]) -> Trace:
    """Names the processes that were actors. A pid that Ray used for several gets no name."""
    names: dict[tuple[str, int], set[str | None]] = defaultdict(set)
    for each in workers:
        names[each.host, each.pid].add(each.actor)
    actors = {place: found.pop() for place, found in names.items() if len(found) == 1}

    def named(node: Node) -> Node:
        processes = [replace(e, name=actors.get((node.host, e.pid))) for e in node.processes]
        return replace(node, processes=processes)

    return replace(trace, nodes=list(map(named, trace.nodes))) if actors else trace
