"""Finds the processes that a user means to attach to."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from gpuleak.attach.targets import Target, gpu_users, require_process
from gpuleak.errors import GpuleakError
from gpuleak.sampler.devices import Devices
from gpuleak.sampler.source import SourceUnavailable
from gpuleak.system import procfs


@dataclass(frozen=True)
class TargetChoice:
    """Which processes the user means."""

    pids: Sequence[int] = ()
    gpus: Sequence[str] = ()
    with_children: bool = True


class TargetSearch:
    """Finds the chosen processes at the start, and those that join them later."""

    def __init__(self, choice: TargetChoice) -> None:
        self._choice = choice
        self.named = [require_process(pid) for pid in dict.fromkeys(choice.pids)]

    def find(self, known: Iterable[Target] = ()) -> list[Target]:
        """The chosen processes that use a GPU by now, and are not known yet."""
        pids = [each.pid for each in self.named if each.is_running]
        if self._choice.with_children:
            pids = procfs.family(*pids)
        listed = self._listed_by_devices()
        if self._choice.gpus:
            # Sysman may list gpuleak's own sampler.
            pids += sorted(listed.difference(procfs.family(os.getpid())))
        skipped = {os.getpid(), *(each.pid for each in known if each.is_running)}
        return list(gpu_users((e for e in dict.fromkeys(pids) if e not in skipped), listed))

    def _listed_by_devices(self) -> frozenset[int]:
        # Needed only for what /proc does not tell.
        if not self._choice.gpus and all(each.maps for each in self.named):
            return frozenset()
        try:
            return Devices().pids_on(self._choice.gpus or ["all"])
        except SourceUnavailable as error:
            if self._choice.gpus:
                raise GpuleakError(
                    f"The GPUs' processes cannot be listed ({error}). Name their pids instead."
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
                "No process that can be seen from here uses that GPU. In a container the driver "
                "gives the host's pids, so name the pids instead."
            )
        first = self.named[0]
        if not first.maps:
            raise GpuleakError(
                f"{first.name} cannot be read by this user, and no GPU lists it. "
                f"If it does use a GPU, run gpuleak as its owner (user {first.uid}) or as root."
            )
        whom = "it or its children" if self._choice.with_children else "it"
        raise GpuleakError(
            f"{first.name} uses no GPU: CUDA has not been started in {whom}, nor ROCm or Level "
            "Zero. "
            "Wait until it has, or use --gpu all for every process that does."
        )
