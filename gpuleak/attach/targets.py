"""Running processes that gpuleak may attach to."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from gpuleak.errors import GpuleakError
from gpuleak.system import procfs
from gpuleak.system.installation import HOOK_NAME, MACHINE_VARIABLE
from gpuleak.system.vendors import VENDORS, Vendor

_STANDIN_MACHINE = re.compile(r" (/.*)/process\d+$", re.M)
_CAP_SYS_PTRACE = 19


@dataclass(frozen=True)
class Target:
    """A running process, as /proc showed it when it was found."""

    pid: int
    start_ticks: int
    uid: int
    identity: str
    """What its journal's name begins with."""
    program: str
    environment: dict[str, str]
    maps: str
    """The text of its /proc/PID/maps. Empty if that may not be read."""

    @property
    def name(self) -> str:
        return f"{os.path.basename(self.program)} (pid {self.pid})"

    @property
    def simulated_machine(self) -> Path | None:
        """The stand-in driver's shared folder, if the process runs on the stand-in."""
        match = _STANDIN_MACHINE.search(self.maps)
        if match is None or MACHINE_VARIABLE not in self.environment:
            return None
        folder = Path(match[1])
        return folder if folder.is_dir() else Path(f"/proc/{self.pid}/root{folder}")

    @property
    def vendor(self) -> Vendor | None:
        """Whose GPU it has begun to use."""
        loaded = (each for each in VENDORS.values() if each.mapped_name in self.maps)
        is_simulated = self.simulated_machine is not None
        started = (e for e in loaded if is_simulated or re.search(e.device_files, self.maps))
        return next(started, None)

    @property
    def has_hook(self) -> bool:
        return HOOK_NAME in self.maps

    @property
    def is_under_run(self) -> bool:
        """Whether `gpuleak run` started it, and so traces it already."""
        return HOOK_NAME in self.environment.get("LD_PRELOAD", "")

    @property
    def is_running(self) -> bool:
        return procfs.is_running(self.pid, self.start_ticks)


def read_target(pid: int) -> Target | None:
    """Reads a process from /proc. None if it has ended."""
    stat, status = procfs.read_stat(pid), procfs.read_status(pid)
    if stat is None or not stat.is_alive or "Uid" not in status:
        return None
    own_pid = status.get("NSpid", str(pid)).split()[-1]
    try:
        program = os.readlink(f"/proc/{pid}/exe")
    except OSError:
        program = status.get("Name", "")
    return Target(
        pid,
        stat.start_ticks,
        int(status["Uid"].split()[1]),
        f"{procfs.pid_namespace(pid)}-{own_pid}",
        program,
        procfs.read_environment(pid),
        procfs.read_text(f"/proc/{pid}/maps"),
    )


def require_process(pid: int) -> Target:
    """The process with a pid that the user gave. A thread's id stands for its process."""
    target = read_target(int(procfs.read_status(pid).get("Tgid", pid)))
    if target is None:
        raise GpuleakError(
            f"No process has pid {pid} here. It may have ended, or be on another node or in "
            "another container. `nvidia-smi`, `amd-smi process` or `xpu-smi ps` lists those on "
            "this node's GPUs."
        )
    return target


def gpu_users(pids: Iterable[int], listed: frozenset[int]) -> Iterator[Target]:
    """The processes that use a GPU, by their maps or, failing those, by the GPUs' own lists."""
    for pid in pids:
        target = read_target(pid)
        if target and (target.vendor or (pid in listed and not target.maps)):
            yield target


def _may_trace_any() -> bool:
    return bool(int(procfs.read_status(os.getpid()).get("CapEff", "0"), 16) >> _CAP_SYS_PTRACE & 1)


def yama_obstacle() -> str | None:
    """Why Yama keeps this gpuleak from using ptrace, and what would allow it, if it does."""
    scope = procfs.read_text("/proc/sys/kernel/yama/ptrace_scope")
    if scope == "3":
        return (
            "Yama forbids ptrace on this machine until it restarts (kernel.yama.ptrace_scope is "
            "3). Start the job under `gpuleak run`"
        )
    if scope in ("1", "2") and not _may_trace_any():
        return (
            f"Yama restricts ptrace (kernel.yama.ptrace_scope is {scope}). Run gpuleak as root, "
            "or ask an administrator to set that to 0"
        )
    return None


def explain_denial(target: Target) -> str:
    """Why the kernel refused ptrace, and what would allow it."""
    if (tracer := procfs.read_status(target.pid).get("TracerPid", "0")) != "0":
        return f"pid {tracer} is already debugging it. Detach that one first"
    if obstacle := yama_obstacle():
        return obstacle
    if target.uid != os.geteuid() and not _may_trace_any():
        return f"it belongs to user {target.uid}. Run gpuleak as that user, or as root"
    if not _may_trace_any() and procfs.read_status(os.getpid()).get("Seccomp", "0") == "0":
        return (
            "it has privileges that gpuleak lacks, is marked as not dumpable, or runs in another "
            "user namespace. Run gpuleak as root, with CAP_SYS_PTRACE"
        )
    return (
        "a seccomp, AppArmor or SELinux policy forbids ptrace. In a container, give it "
        "CAP_SYS_PTRACE (--cap-add=SYS_PTRACE), or attach from the host"
    )
