"""Joins a Ray worker to its job, just before it starts.

launch/ray_worker.bash runs this, and takes on the variables that it prints. That shell then becomes
the worker, so Ray keeps the pid, the signals and the exit status that it expects.
"""

import contextlib
import os
import shlex
import socket
import sys
from pathlib import Path

from gpuleak.errors import GpuleakError
from gpuleak.launch import rendezvous
from gpuleak.launch.environment import job_environment, untraced_environment
from gpuleak.launch.job_ticket import JobTicket
from gpuleak.system import procfs
from gpuleak.system.journal_folder import JournalFolder
from gpuleak.system.log import describe_failure, ignoring, join_log
from gpuleak.system.units import log_safe
from gpuleak.workflows.cluster.rank import join_node
from gpuleak.workflows.ray.folder import Cluster, Invitation, RayFolder
from gpuleak.workflows.ray.workers import member_name


def _join(ticket: JobTicket, pid: int) -> JournalFolder:
    shared = RayFolder(ticket.parts)
    if (invitation := shared.read(shared.invitation, Invitation)) is None:
        raise GpuleakError(
            f"its job has ended, or this node does not share {ticket.parts.parent}. "
            "Give -o a folder that every node has."
        )
    home = JournalFolder(Path(os.fsdecode(invitation.journals)))
    if not shared.cluster.exists():
        with ignoring(OSError, LookupError):
            shared.write(shared.cluster, _find_cluster(pid, home))
    # The driver may share buffers with the workers on its node, so one ledger must see both.
    if _is_here(home):
        rendezvous.add_member(home, pid, member_name(pid))
        return home
    return join_node(invitation.command, ticket, member_name(pid), pid).folder


def _is_here(folder: JournalFolder) -> bool:
    with contextlib.suppress(GpuleakError):
        run = folder.read_run()
        here = (socket.gethostname(), procfs.boot_id(), procfs.pid_namespace())
        return (run.host, run.boot_id, run.pid_namespace) == here
    return False


def _find_cluster(worker: int, home: JournalFolder) -> Cluster:
    """Reads the command line of the raylet, which is the worker's parent."""
    raylet = stat.parent if (stat := procfs.read_stat(worker)) else 0
    options = dict(word.partition("=")[::2] for word in procfs.read_command(raylet))
    is_own = home.is_given_to(raylet)
    own = (raylet, stat.start_ticks) if is_own and (stat := procfs.read_stat(raylet)) else None
    return Cluster(
        shlex.split(options["--python_worker_command"])[0], options["--gcs-address"], own
    )


def main() -> None:
    """Its arguments are the encoded ticket and the worker's pid."""
    try:
        ticket = JobTicket.decode(sys.argv[1])
        join_log(ticket.log)
        after = job_environment(_join(ticket, int(sys.argv[2])), ticket.simulated)
        after |= ticket.variables
        before = untraced_environment()
        lines = [f"export {k}={shlex.quote(v)}" for k, v in after.items() if before.get(k) != v]
        lines += (f"unset {name}" for name in before.keys() - after.keys())
        lines += [f"export GPULEAK_LOG={shlex.quote(str(ticket.log))}"] * bool(ticket.log)
        sys.stdout.buffer.write(os.fsencode("\n".join(lines)))
    except Exception as error:
        cause = describe_failure(error)
        message = f"gpuleak: a worker on {socket.gethostname()} is not traced: {cause}"
        print(log_safe(message), file=sys.stderr)
