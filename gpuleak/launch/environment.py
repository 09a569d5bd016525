"""The environments that the job and the sampler start with."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from gpuleak.errors import GpuleakError
from gpuleak.launch.launchers import is_mpi_launcher
from gpuleak.system import procfs
from gpuleak.system.installation import (
    HOOK_NAME,
    MACHINE_VARIABLE,
    RESTART_NAME,
    hook_path,
    standin_folder,
)
from gpuleak.system.vendors import AMD, Simulation, simulated_vendor

if TYPE_CHECKING:
    from gpuleak.launch.job_ticket import JobTicket
    from gpuleak.system.journal_folder import JournalFolder

_LOADER_SYNTAX = re.compile(r"[\s:;$]")
_PLAIN_PATH = re.compile(r"[\w/.+@%,=~-]+")
_OPEN_MPI_AGENTS = ("OMPI_MCA_orte_fork_agent", "PRTE_MCA_odls_base_exec_agent")
_NAMES_HOSTS = re.compile(r"-H$|-.*(host|machinefile|rankfile|app$|rf$)|.*(host|rank)file")
_SCHEDULERS = ("SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "PE_HOSTFILE", "FLUX_JOB_ID")


def untraced_environment() -> dict[str, str]:
    """os.environ, without what Python, the symbol reader or a gpuleak on another node put there."""
    environment = dict(os.environ)
    preloads = environment.get("LD_PRELOAD", "").split(":")
    others = [each for each in preloads if not each.endswith((HOOK_NAME, RESTART_NAME))]
    if others != preloads:
        environment["LD_PRELOAD"] = ":".join(others)
    if not (original := procfs.read_environment(os.getpid())):
        return environment
    for name in ("LC_CTYPE", "RUST_BACKTRACE"):
        environment.pop(name, None)
        if name in original:
            environment[name] = original[name]
    return environment


def _loadable(path: Path, folder: JournalFolder) -> str:
    """A path that the loader can take: the path itself, or a link to it in the folder.

    The loader splits its variables at spaces and colons, and has no way to quote them.
    """
    if not _LOADER_SYNTAX.search(str(path)):
        return str(path)
    link = folder.root / path.name
    if _LOADER_SYNTAX.search(str(link)):
        raise GpuleakError(
            f"The loader cannot use {path} or {folder.root}: both contain a space, ':', ';' or "
            "'$'. Name a folder without them with --journal-dir."
        )
    if not link.is_symlink():
        link.symlink_to(path)
    return str(link)


def _prepend(environment: dict[str, str], name: str, value: str) -> None:
    environment[name] = f"{value}:{environment[name]}" if environment.get(name) else value


def sampler_environment(folder: JournalFolder, simulated: Simulation) -> dict[str, str]:
    """The environment without the hook, and with the stand-in driver if the run is simulated."""
    environment = untraced_environment()
    if simulated:
        vendor = simulated_vendor(simulated)
        _prepend(environment, "LD_LIBRARY_PATH", _loadable(standin_folder(vendor), folder))
        # The real machine's choice of GPUs, often none, says nothing about the simulated ones.
        if environment.get(vendor.chooser, "0") not in ("0", "1", "0,1", "1,0"):
            del environment[vendor.chooser]
        environment[MACHINE_VARIABLE] = str(folder.simulated_machine)
    return environment


def _is_under_scheduler() -> bool:
    return any(name in os.environ for name in _SCHEDULERS)


def job_environment(
    folder: JournalFolder,
    simulated: Simulation,
    command: Sequence[str] = (),
    ticket: JobTicket | None = None,
) -> dict[str, str]:
    """The environment that preloads the hook and names its folder.

    With a ticket, the hook follows the command to other nodes.
    """
    environment = sampler_environment(folder, simulated)
    # HIP's own search path would find the real runtime first.
    if simulated == AMD.name:
        _prepend(environment, "LD_PRELOAD", _loadable(standin_folder(AMD) / AMD.library, folder))
    if ticket:
        _reach_other_nodes(environment, folder, command, ticket)
    _prepend(environment, "LD_PRELOAD", _loadable(hook_path(), folder))
    # AddressSanitizer otherwise aborts a program when any library is loaded ahead of it.
    _prepend(environment, "ASAN_OPTIONS", "verify_asan_link_order=0")
    environment["GPULEAK_JOURNALS"] = str(folder.processes)
    return environment


def _reach_other_nodes(
    environment: dict[str, str], folder: JournalFolder, command: Sequence[str], ticket: JobTicket
) -> None:
    """Adds what gets the hook into ranks on other nodes.

    srun and Hydra pass the environment on as it is. Open MPI needs remote/fork_agent.c.
    """
    hook = hook_path()
    restart, fork_agent = hook.with_name(RESTART_NAME), hook.with_name("gpuleak-fork-agent")
    _prepend(environment, "LD_PRELOAD", _loadable(restart, folder))
    environment["GPULEAK_JOB"] = ticket.encode()
    stays_here = (
        any(map(is_mpi_launcher, command))
        and not any(map(_NAMES_HOSTS.match, command))
        and not _is_under_scheduler()
    )
    # Open MPI splits the agent at spaces, and passes it through a shell.
    if not stays_here and _PLAIN_PATH.fullmatch(str(hook)) and os.access(fork_agent, os.X_OK):
        libraries = standin_folder(simulated_vendor(ticket.simulated)) if ticket.simulated else "-"
        agent = f"{fork_agent} {ticket.encode()} {hook}:{restart} {libraries}"
        for name in _OPEN_MPI_AGENTS:
            environment[name] = f"{agent} {environment.get(name, '')}".rstrip()
