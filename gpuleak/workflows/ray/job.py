"""A Ray job, as the gpuleak that runs its driver sees it."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from gpuleak.errors import GpuleakError
from gpuleak.sampler.process import SamplerProcess
from gpuleak.system import procfs
from gpuleak.system.journal_folder import JournalFolder
from gpuleak.system.log import ignoring
from gpuleak.trace.model import Gap, Node, Trace
from gpuleak.workflows.cluster.parts import Parts
from gpuleak.workflows.ray.folder import Cluster, Invitation, RayFolder, Worker
from gpuleak.workflows.ray.roster import Roster
from gpuleak.workflows.ray.workers import ENDING_S, NodeWorkers, places_of, with_actor_names

_POLL_S = 0.25
_LONGEST_PAUSE_S = 30
_ANSWER_S = 30
_MOST_NAMED = 3


class RayJob:
    """Invites the job's workers, and checks against Ray's own list that all of them came."""

    def __init__(self, folder: JournalFolder, parts: Parts, say: Callable[[str], None]) -> None:
        self._folder, self._parts, self._say = folder, parts, say
        self._shared = RayFolder(parts.folder)
        self._here = NodeWorkers(folder, self._shared)
        self._cluster: Cluster | None = None
        self._roster: Roster | None = None
        self._asking = threading.Lock()
        self._asked_s = 0.0
        self._is_roster_final = False

    def invite(self) -> None:
        """Lets workers join from now on."""
        invitation = Invitation(self._folder.read_run().command, os.fsencode(self._folder.root))
        try:
            self._parts.create()
            self._shared.write(self._shared.invitation, invitation)
            self._folder.ray_mark.touch()
        except OSError as error:
            raise GpuleakError(
                f"Cannot write in {self._parts.folder}: {error.strerror}. "
                "Give -o a writable folder that every node has."
            ) from None

    def remove_files(self) -> None:
        self._parts.remove([self._shared.invitation, self._shared.cluster, self._shared.workers])

    @contextlib.contextmanager
    def following(self, sampler: SamplerProcess) -> Iterator[None]:
        """Follows the workers during the block, and sees them out after it."""
        stop = threading.Event()
        thread = threading.Thread(target=self._follow, args=(sampler, stop), daemon=True)
        try:
            thread.start()
            yield
        finally:
            stop.set()
            with ignoring(OSError):
                self._shared.invitation.unlink()
            deadline = time.monotonic() + ENDING_S
            if self._roster and self._has_ended_its_cluster():
                self._roster.interrupt()
            if thread.is_alive():
                thread.join()
            while self._here.living() and time.monotonic() < deadline:
                time.sleep(0.05)
            # All of a cluster that the job started has the hook, whatever Ray last said.
            self._is_roster_final = self._ask() or self._has_ended_its_cluster()
            if self._roster:
                self._roster.close()

    def has_workers(self) -> bool:
        """Whether Ray still has any, such as detached actors."""
        if time.monotonic() > self._asked_s + 1:
            self._ask()
        workers = self._roster.workers if self._roster else []
        return not self._has_ended_its_cluster() and any(each.is_alive for each in workers)

    def _has_ended_its_cluster(self) -> bool:
        raylet = self._cluster.own_raylet if self._cluster else None
        return raylet is not None and not procfs.is_running(*raylet)

    def _follow(self, sampler: SamplerProcess, stop: threading.Event) -> None:
        began, followed, has_said = time.monotonic(), set[int](), False
        while not stop.wait(_POLL_S):
            # So that the sampler notices a worker that uses the GPU without the hook.
            living = set(self._here.living())
            for pid in living - followed:
                sampler.follow(pid)
            followed = living
            now_s = time.monotonic()
            if now_s - self._asked_s < min((now_s - began) / 50, _LONGEST_PAUSE_S) or self._ask():
                continue
            if self._roster and not (has_said or self._has_ended_its_cluster()):
                self._say(
                    f"Ray did not list the workers, and is asked again: {self._roster.failure}"
                )
                has_said = True
            if self._roster:
                stop.wait(_LONGEST_PAUSE_S)

    def _ask(self) -> bool:
        with self._asking:
            self._cluster = self._cluster or self._shared.read(self._shared.cluster, Cluster)
            if self._cluster is None or self._has_ended_its_cluster():
                return False
            self._roster = self._roster or Roster(self._cluster, self._folder.job)
            before = self._roster.workers
            has_answered = self._roster.update(_ANSWER_S)
            self._asked_s = time.monotonic()
            if self._roster.workers != before:
                with ignoring(OSError):
                    self._shared.write(self._shared.workers, self._roster.workers)
            return has_answered

    def completed(self, trace: Trace) -> Trace:
        """The merged trace with its actors named, and with a gap for the workers that it lacks."""
        workers = self._roster.workers if self._roster else []
        members = [name for node in trace.nodes for name in node.members]
        joined = places_of([*members, *self._here.names])
        gaps = [Gap("ray-workers", each) for each in self._doubts(joined, workers)]
        first, *others = [each for each in trace.nodes if _matters(each)] or trace.nodes[:1]
        nodes = [replace(first, gaps=[*first.gaps, *gaps]), *others]
        return with_actor_names(replace(trace, nodes=nodes), workers)

    def _doubts(self, joined: set[tuple[str, int]], workers: Sequence[Worker]) -> Iterator[str]:
        if not joined:
            yield (
                "No Ray worker of this job was traced. Every node needs gpuleak and the trace's "
                "folder at the same paths, and ray:// addresses are not covered. If the job has "
                "no workers, add --no-ray."
            )
        elif not self._is_roster_final:
            cause = self._roster.failure if self._roster else "no worker found its address."
            yield f"Ray did not list the job's workers, so some may be missing: {cause}"
        if missing := [each for each in workers if (each.host, each.pid) not in joined]:
            missing.sort(key=lambda each: each.actor is None)
            names = [f"{e.actor or 'a task'} (pid {e.pid} on {e.host})" for e in missing]
            named = ", ".join(names[:_MOST_NAMED])
            more = f" and {len(names) - _MOST_NAMED:,} more" * (len(names) > _MOST_NAMED)
            yield (
                f"{len(names):,} Ray worker(s) ran untraced: {named}{more}. "
                "Each needs gpuleak and the trace's folder at the same paths, and no container "
                "or BASH_ENV in a runtime environment of its own."
            )


def _matters(node: Node) -> bool:
    """A node whose workers never used a GPU does not, even if it has none to sample."""
    return bool(node.processes) or any(each.code != "no-nvml" for each in node.gaps)
