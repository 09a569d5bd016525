"""Records processes that are already running, for a while, and writes their trace."""

import contextlib
import math
import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from msgspec.structs import replace

from gpuleak.attach.boards import PrivateBoards
from gpuleak.attach.injection import Injection, NotInjected
from gpuleak.attach.observation import UntracedProcess
from gpuleak.attach.target_search import TargetChoice, TargetSearch
from gpuleak.attach.targets import Target
from gpuleak.diagnosis.stacks.libraries import pool_of
from gpuleak.errors import GpuleakError
from gpuleak.launch.environment import sampler_environment
from gpuleak.launch.job import Supervisor
from gpuleak.sampler.process import SamplerProcess
from gpuleak.system import procfs
from gpuleak.system.clock import now_ns
from gpuleak.system.files import is_stream, printable
from gpuleak.system.installation import MACHINE_VARIABLE
from gpuleak.system.journal_folder import JournalFolder
from gpuleak.system.journal_status import read_status, wait_for_writers
from gpuleak.system.log import ignoring
from gpuleak.system.vendors import first_vendor
from gpuleak.trace.model import Module, Trace
from gpuleak.trace.ranks import RANK_VARIABLES, SIZE_VARIABLES
from gpuleak.trace.sources import with_source_lines
from gpuleak.trace.writer import require_writable
from gpuleak.workflows.cluster.parts import OuterPartWriter, Parts
from gpuleak.workflows.journal_link import journal_link
from gpuleak.workflows.metrics_file import MetricsFile, require_metrics_file
from gpuleak.workflows.progress import progress
from gpuleak.workflows.reducing.background import reducing
from gpuleak.workflows.saving import save_trace

_RENEWAL_S = 0.05
_SEARCH_S = 1.0
_NO_INJECT_REASON = "--no-inject was given. Without it, gpuleak traces the calls"


class _AttachedProcesses:
    """The processes that are being recorded."""

    def __init__(self, folder: JournalFolder, inject: bool, say: Callable[[str], None]) -> None:
        self._folder, self._inject, self._say = folder, inject, say
        self._members: list[Injection | UntracedProcess] = []
        self._boards = None if folder.read_run().reclaim_from is None else PrivateBoards(folder)
        self.targets: list[Target] = []
        self.pool_modules: dict[str, Module] = {}
        """A module of each framework with a pool. No stack shows one whose pool stopped growing."""
        self._has_ended = threading.Event()
        self._renewer = threading.Thread(target=self._keep_renewing, daemon=True)
        self._renewer.start()

    def add(self, targets: Sequence[Target]) -> None:
        self.targets += targets
        if targets:
            with ThreadPoolExecutor(len(targets)) as pool:
                list(pool.map(self._add_one, targets))

    def _add_one(self, target: Target) -> None:
        for path in dict.fromkeys(e[e.find(" /") + 1 :] for e in target.maps.splitlines()):
            if name := pool_of(path):
                self.pool_modules.setdefault(name, Module(printable(path)))
        reason = _NO_INJECT_REASON
        if self._inject:
            injection = Injection(target, self._folder, self._boards)
            try:
                injection.start()
                self._members.append(injection)
                return
            except NotInjected as error:
                injection.close()
                reason = f"the hook could not be loaded: {error}"
                self._say(f"{target.name} is watched as with --no-inject, because {reason}.")
        variables = (*RANK_VARIABLES, *SIZE_VARIABLES)
        self._members.append(UntracedProcess(target, self._folder, reason, variables))

    def _keep_renewing(self) -> None:
        while not self._has_ended.wait(_RENEWAL_S):
            for member in self._members[:]:
                member.renew()

    def detach(self) -> list[tuple[str, str]]:
        """Ends the recording. Returns a gap for each hook that had left by itself."""
        self._has_ended.set()
        self._renewer.join()
        end_ns = now_ns()
        gaps = [
            (
                "detached-early",
                f"{each.target.name} detached early: gpuleak was suspended, or failed.",
            )
            for each in self._members
            if each.journal and (status := read_status(each.journal)) and status.has_detached
        ]
        for member in self._members:
            member.end_at(end_ns)
        wait_for_writers(self._folder.processes)
        return gaps

    def close(self) -> None:
        if not self._has_ended.is_set():
            self.detach()
        for member in self._members:
            member.close()
        if self._boards:
            self._boards.close()


def attach_and_record(
    choice: TargetChoice,
    output: Path,
    *,
    duration_s: float | None = None,
    until_decided: bool = False,
    inject: bool = True,
    journal_parent: Path | None = None,
    with_source: bool = False,
    say: Callable[[str], None] = lambda _: None,
    reclaim_from: Sequence[str] | None = None,
    metrics: Path | None = None,
) -> Trace:
    """Attaches to the chosen processes, records them, and saves and returns the trace.

    It ends after `duration_s`, at a signal such as Ctrl-C, or when the processes have. With
    `until_decided` it also ends once the verdict is clear.
    """
    search = TargetSearch(choice)
    targets = search.require_some()
    require_writable(output)
    if metrics:
        require_metrics_file(metrics, output)
    metrics_file = MetricsFile(metrics, say)
    machines = (each.simulated_machine for each in targets)
    machine: Path | str | None = next(filter(None, machines), None)
    # Another user's variables cannot be read.
    if not any(each.environment for each in targets):
        machine = os.environ.get(MACHINE_VARIABLE)
    simulation = bool(machine) and first_vendor(e.vendor.name for e in targets if e.vendor).name
    command = procfs.read_command((search.named or targets)[0].pid)
    with Supervisor() as supervisor, contextlib.ExitStack() as stack:
        folder = JournalFolder.create(command, simulation, journal_parent, True, reclaim_from)
        run = folder.read_run()
        if machine:
            folder.simulated_machine.rmdir()
            folder.simulated_machine.symlink_to(machine)
        stack.enter_context(journal_link(output, folder))
        attached = stack.enter_context(contextlib.closing(_AttachedProcesses(folder, inject, say)))
        sampler = SamplerProcess(folder, sampler_environment(folder, simulation))
        with sampler:
            sampler.wait_until_ready(10)
            attached.add(targets)
            parts = Parts.beside(output, folder.job)
            # It names no job, so that it can be merged with other nodes' attaches.
            writer = None if is_stream(output) else OuterPartWriter(parts, job="")
            reduced = stack.enter_context(reducing(folder, run, say, writer))
            until = "Ctrl-C" if duration_s is None else f"{duration_s:g} s have passed"
            until = f"the verdict is clear or {until}" if until_decided else until
            count = f"{len(targets)} process{'es' * (len(targets) > 1)}"
            doing = "recording" if reclaim_from is None else "reclaiming, and recording"
            say(f"{doing} {count} in {folder.root} until {until}")
            is_decided = _watch_for_decision(folder, say) if until_decided else lambda: False
            with metrics_file.following(folder):
                _record(supervisor, search, attached, duration_s, is_decided)
                gaps = attached.detach()
        with supervisor.finishing():
            with progress("making the trace", say):
                trace = reduced().finish(run, gaps=gaps)
            trace = replace(trace, modules=[*trace.modules, *attached.pool_modules.values()])
            trace = with_source_lines(trace) if with_source else trace
            save_trace(trace, output, say)
            metrics_file.finish(trace)
        parts.remove([parts.outer_file])
        folder.remove()
    return trace


def _watch_for_decision(folder: JournalFolder, say: Callable[[str], None]) -> Callable[[], bool]:
    # Not at the top: these import numpy, which must wait until `reducing` has limited its threads.
    from gpuleak.diagnosis.gate.decision import VerdictWatcher
    from gpuleak.trace.reader import read_trace

    watcher, seen_ns = VerdictWatcher(), 0

    def is_decided() -> bool:
        nonlocal seen_ns
        with contextlib.suppress(OSError, GpuleakError):
            if (saved_ns := folder.latest_trace.stat().st_mtime_ns) != seen_ns:
                seen_ns = saved_ns
                if watcher.is_decided(read_trace(folder.latest_trace)):
                    say("the verdict has held while the work doubled")
                    return True
        return False

    return is_decided


def _record(
    supervisor: Supervisor,
    search: TargetSearch,
    attached: _AttachedProcesses,
    duration_s: float | None,
    is_decided: Callable[[], bool],
) -> None:
    """Waits until it is time to detach, and takes in new processes meanwhile."""
    end = time.monotonic() + (math.inf if duration_s is None else duration_s)
    next_search = time.monotonic() + _SEARCH_S
    while any(each.is_running for each in (*search.named, *attached.targets)):
        if (left_s := end - time.monotonic()) <= 0 or supervisor.pause(min(left_s, 0.1)):
            break
        if is_decided():
            break
        if time.monotonic() > next_search:
            with ignoring(GpuleakError):
                attached.add([e for e in search.find(attached.targets) if not e.is_under_run])
            next_search = time.monotonic() + _SEARCH_S
