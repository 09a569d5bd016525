"""Records processes that are already running, for a while, and writes their trace."""

import contextlib
import math
import os
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from gpuleak.capture import procfs
from gpuleak.capture.clock import now_ns
from gpuleak.capture.environment import sampler_environment
from gpuleak.capture.folder import JournalFolder
from gpuleak.capture.injection import Injection, NotInjected
from gpuleak.capture.job import Supervisor
from gpuleak.capture.native import MACHINE_VARIABLE
from gpuleak.capture.nvml import NvmlUnavailable, pids_on_gpus
from gpuleak.capture.observation import Observation
from gpuleak.capture.sampler_process import SamplerProcess
from gpuleak.capture.status import read_status, wait_for_writers
from gpuleak.capture.targets import Target, gpu_users, require_process
from gpuleak.errors import GpuleakError
from gpuleak.trace.model import Trace
from gpuleak.trace.ranks import RANK_VARIABLES, SIZE_VARIABLES
from gpuleak.trace.sources import with_source_lines
from gpuleak.trace.writer import require_writable
from gpuleak.workflows.live import signpost
from gpuleak.workflows.progress import progress
from gpuleak.workflows.run import reducing
from gpuleak.workflows.saving import save_trace

_RENEWAL_S = 0.05
_SEARCH_S = 1.0
_ASKED = "--no-inject was given. Without it, gpuleak traces the calls"


@dataclass(frozen=True)
class Choice:
    """Which processes the user means."""

    pids: Sequence[int] = ()
    gpus: Sequence[str] = ()
    with_children: bool = True


class _Finder:
    def __init__(self, choice: Choice) -> None:
        self._choice = choice
        self.named = [require_process(pid) for pid in dict.fromkeys(choice.pids)]

    def find(self, known: Iterable[Target] = ()) -> list[Target]:
        """Those that use a GPU by now, and are not known yet."""
        pids = [each.pid for each in self.named if each.is_running]
        if self._choice.with_children:
            pids = procfs.family(*pids)
        listed = self._listed_by_nvml()
        if self._choice.gpus:
            pids += sorted(listed)
        skipped = {os.getpid(), *(each.pid for each in known if each.is_running)}
        return list(gpu_users((e for e in dict.fromkeys(pids) if e not in skipped), listed))

    def _listed_by_nvml(self) -> frozenset[int]:
        # Needed only for what /proc does not tell.
        if not self._choice.gpus and all(each.maps for each in self.named):
            return frozenset()
        try:
            return pids_on_gpus(self._choice.gpus or ["all"])
        except NvmlUnavailable as error:
            if self._choice.gpus:
                raise GpuleakError(
                    f"NVML cannot list the GPUs' processes ({error}). Name their pids instead."
                ) from None
            return frozenset()

    def require_some(self) -> list[Target]:
        found = self.find()
        if traced := next((each for each in found if each.is_under_run), None):
            raise GpuleakError(
                f"{traced.name} was started under gpuleak, and is being traced. "
                "Use `gpuleak watch` or `gpuleak report` on that run's trace."
            )
        if found:
            return found
        if not self.named:
            raise GpuleakError(
                "No process that can be seen from here uses that GPU. In a container NVML gives "
                "the host's pids, so name the pids instead."
            )
        first = self.named[0]
        if not first.maps:
            raise GpuleakError(
                f"{first.name} cannot be read by this user, and NVML does not list it. "
                f"If it does use a GPU, run gpuleak as its owner (user {first.uid}) or as root."
            )
        whom = "it or its children" if self._choice.with_children else "it"
        raise GpuleakError(
            f"{first.name} uses no GPU: CUDA has not been started in {whom}. "
            "Wait until it has, or use --gpu all for every process that does."
        )


class _Party:
    """The processes that are being recorded."""

    def __init__(self, folder: JournalFolder, inject: bool, say: Callable[[str], None]) -> None:
        self._folder, self._inject, self._say = folder, inject, say
        self._members: list[Injection | Observation] = []
        self.targets: list[Target] = []
        self._has_ended = threading.Event()
        self._renewer = threading.Thread(target=self._keep_renewing, daemon=True)
        self._renewer.start()

    def admit(self, targets: Sequence[Target]) -> None:
        self.targets += targets
        if targets:
            with ThreadPoolExecutor(len(targets)) as pool:
                list(pool.map(self._admit_one, targets))

    def _admit_one(self, target: Target) -> None:
        reason = _ASKED
        if self._inject:
            injection = Injection(target, self._folder)
            try:
                injection.start()
                self._members.append(injection)
                return
            except NotInjected as error:
                injection.close()
                reason = f"the hook could not be loaded: {error}"
                self._say(f"{target.name} is watched as with --no-inject, because {reason}.")
        variables = (*RANK_VARIABLES, *SIZE_VARIABLES)
        self._members.append(Observation(target, self._folder, reason, variables))

    def _keep_renewing(self) -> None:
        while not self._has_ended.wait(_RENEWAL_S):
            for member in self._members[:]:
                member.renew()

    def detach(self) -> list[tuple[str, str]]:
        """Returns a gap for each hook that had left by itself."""
        self._has_ended.set()
        self._renewer.join()
        end_ns = now_ns()
        gaps = [
            ("detached-early", f"{each.target.name} detached early, while gpuleak was suspended.")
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


def attach(
    choice: Choice,
    output: Path,
    *,
    duration_s: float | None = None,
    inject: bool = True,
    journal_parent: Path | None = None,
    with_source: bool = False,
    say: Callable[[str], None] = lambda _: None,
) -> Trace:
    """Ends after `duration_s`, at a signal such as Ctrl-C, or when the processes have."""
    finder = _Finder(choice)
    targets = finder.require_some()
    require_writable(output)
    machines = (each.simulated_machine for each in targets)
    machine = next(filter(None, machines), os.environ.get(MACHINE_VARIABLE))
    command = procfs.read_command((finder.named or targets)[0].pid)
    with Supervisor() as supervisor, contextlib.ExitStack() as stack:
        folder = JournalFolder.create(command, bool(machine), journal_parent, attached=True)
        run = folder.read_run()
        if machine:
            folder.simulated_machine.rmdir()
            folder.simulated_machine.symlink_to(machine)
        stack.enter_context(signpost(output, folder))
        party = stack.enter_context(contextlib.closing(_Party(folder, inject, say)))
        sampler = SamplerProcess(folder, sampler_environment(folder, bool(machine)))
        with sampler:
            sampler.wait_until_ready(10)
            party.admit(targets)
            reduced = stack.enter_context(reducing(folder, run))
            until = "Ctrl-C" if duration_s is None else f"{duration_s:g} s have passed"
            count = f"{len(targets)} process{'es' * (len(targets) > 1)}"
            say(f"recording {count} in {folder.root} until {until}")
            _record(supervisor, finder, party, duration_s)
            gaps = party.detach()
        with progress("making the trace", say):
            trace = reduced().finish(run, gaps=gaps)
        trace = with_source_lines(trace) if with_source else trace
        save_trace(trace, output, say)
        folder.remove()
    return trace


def _record(
    supervisor: Supervisor, finder: _Finder, party: _Party, duration_s: float | None
) -> None:
    end = time.monotonic() + (math.inf if duration_s is None else duration_s)
    next_search = time.monotonic() + _SEARCH_S
    while any(each.is_running for each in (*finder.named, *party.targets)):
        if (left_s := end - time.monotonic()) <= 0 or supervisor.pause(min(left_s, 0.1)):
            break
        if time.monotonic() > next_search:
            with contextlib.suppress(GpuleakError):
                party.admit([e for e in finder.find(party.targets) if not e.is_under_run])
            next_search = time.monotonic() + _SEARCH_S
