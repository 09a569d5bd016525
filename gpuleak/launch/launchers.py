"""Recognises launchers, and whether one started this gpuleak as one of several."""

import os
import re
import socket
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gpuleak.errors import GpuleakError
from gpuleak.system import procfs
from gpuleak.system.digest import digest
from gpuleak.system.log import logger

_SLURM_SPECIAL_STEPS = 0xFFFFFFF0
_MPI_LAUNCHER = re.compile(r"(mpirun|mpiexec|orterun|prterun)(\..*)?")
_MOST_ANCESTORS = 16
_LONGEST_NAME = 253
NAMED_MEMBER = "member "
"""Begins the name of a member that was named by hand, which is no rank even if it is a number."""


class Membership(NamedTuple):
    """This gpuleak's place in a job in which each task runs a gpuleak of its own."""

    job: str
    """The job's name, which is the same in all its members."""
    member: str
    """This member's rank, or a digest where a member is a whole node."""
    member_count: int
    """How many members there are. 0 if that is not known."""
    is_by_hand: bool = False


class _Launcher(NamedTuple):
    """The variables that a launcher gives its tasks."""

    names: tuple[str, ...]
    rank: str
    size: str


_LAUNCHERS = (
    _Launcher(("TORCHELASTIC_RUN_ID", "MASTER_ADDR", "MASTER_PORT"), "RANK", "WORLD_SIZE"),
    _Launcher(("PMIX_NAMESPACE",), "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    _Launcher((), "PMI_RANK", "PMI_SIZE"),
    _Launcher(("PALS_APID",), "PALS_RANKID", ""),
    _Launcher(("FLUX_JOB_ID",), "FLUX_TASK_RANK", "FLUX_JOB_SIZE"),
    _Launcher(("SLURM_JOB_ID", "SLURM_STEP_ID"), "SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)
_ANY_RANKS = (
    ("PMI_RANK", "PMI_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE"),
    ("RANK", "WORLD_SIZE"),
    ("PMIX_RANK", ""),
    ("ALPS_APP_PE", ""),
)


def is_mpi_launcher(word: str) -> bool:
    return _MPI_LAUNCHER.fullmatch(os.path.basename(word)) is not None


def find_membership(command: Sequence[str], variables: Mapping[str, str]) -> Membership | None:
    """The job that a launcher started this gpuleak in, if it is one of several there.

    Launchers nest and outer variables are inherited, so the usual innermost comes first.
    """
    for launcher in _LAUNCHERS:
        if (key := _job_key(launcher, variables)) is None:
            continue
        count = _number(variables.get(launcher.size, ""))
        if count > 1 or not launcher.size:
            logger.debug("joining the job %s by %s", key, launcher.rank)
            return Membership(digest(*key), variables[launcher.rank], count)
        break
    return _as_torchrun_node(command, variables)


def named_membership(job: str | None, member: str | None, count: int | None) -> Membership | None:
    """The membership that --job, --member and --members give, if any was given."""
    if job is None and member is None and count is None:
        return None
    if job is None or count is None:
        raise GpuleakError(
            "--job and --members go together, so that a missing member shows. "
            "Write --job NAME --members COUNT in each member."
        )
    member = socket.gethostname() if member is None else member
    for option, name in (("--job", job), ("--member", member)):
        # Kubernetes leaves $(NAME) as it is if there is no such variable.
        if not name.strip() or not name.isprintable() or "$(" in name or len(name) > _LONGEST_NAME:
            raise GpuleakError(
                f"{option} `{name[:_LONGEST_NAME]}` is not a name. Give up to {_LONGEST_NAME} "
                "printable characters, and check that any variable in it is set."
            )
    return Membership(digest(job), f"{NAMED_MEMBER}{member}", count, is_by_hand=True)


def find_unjoined_rank(variables: Mapping[str, str]) -> str | None:
    """For a process without a membership: the variable that shows it to be one of several."""
    return next(
        (
            f"{rank}={variables[rank]}"
            for rank, size in _ANY_RANKS
            if rank in variables
            and (_number(variables[rank]) or _number(variables.get(size, "")) > 1)
        ),
        None,
    )


def _job_key(launcher: _Launcher, variables: Mapping[str, str]) -> list[str] | None:
    """What names the job, if this launcher started this process as one of its tasks."""
    if not all(e in variables for e in (*launcher.names, launcher.rank, launcher.size) if e):
        return None
    if launcher.rank == "SLURM_PROCID" and _is_slurm_shell(variables):
        return None
    # Slurm and Flux set PALS's variables for Cray's MPI, with their own job's number.
    if launcher.rank == "PALS_RANKID" and variables["PALS_APID"].replace(".", "").isdecimal():
        return None
    return [variables[name] for name in launcher.names] or _hydra_control_port() or None


def _number(text: str) -> int:
    return int(text) if text.isdecimal() and len(text) < 12 else 0


def _is_slurm_shell(variables: Mapping[str, str]) -> bool:
    return (
        "SLURM_PTY_PORT" in variables or _number(variables["SLURM_STEP_ID"]) >= _SLURM_SPECIAL_STEPS
    )


def _hydra_control_port() -> list[str]:
    """Hydra names a job nowhere but on its proxies' command lines."""
    pid = os.getppid()
    for _ in range(_MOST_ANCESTORS):
        words = procfs.read_command(pid)
        if words and "pmi_proxy" in words[0] and "--control-port" in words[:-1]:
            return [words[words.index("--control-port") + 1]]
        pid = stat.parent if (stat := procfs.read_stat(pid)) else 0
    return []


def _as_torchrun_node(command: Sequence[str], variables: Mapping[str, str]) -> Membership | None:
    """torchrun is started once on each node, and its options say where they meet."""
    if not any(os.path.basename(each) in ("torchrun", "torch.distributed.run") for each in command):
        return None
    words = [part for word in command for part in word.split("=", 1)]

    def option(name: str) -> str:
        spellings = (f"--{name}", f"--{name.replace('_', '-')}")
        given = (words[at + 1] for at, word in enumerate(words[:-1]) if word in spellings)
        return next(given, variables.get(f"PET_{name.upper()}", ""))

    if max(map(_number, option("nnodes").split(":"))) < 2:
        return None
    meeting = map(option, ("rdzv_id", "rdzv_endpoint", "master_addr", "master_port"))
    return Membership(digest(*meeting), digest(socket.gethostname(), option("node_rank")), 0)
