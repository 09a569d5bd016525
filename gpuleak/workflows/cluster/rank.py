"""Runs one rank of a job that spans nodes, with its node's agent beside it."""

import contextlib
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from gpuleak.errors import GpuleakError
from gpuleak.launch.environment import job_environment, untraced_environment
from gpuleak.launch.job import PASSED_ON, Supervisor, exit_like_job, keeping_job_status
from gpuleak.launch.job_ticket import JobTicket
from gpuleak.launch.launchers import Membership
from gpuleak.launch.program import require_runnable
from gpuleak.launch.rendezvous import AgentResult, NodeRegistration
from gpuleak.launch.survivors import wait_for_survivors
from gpuleak.system.installation import python_running
from gpuleak.system.journal_folder import JournalFolder
from gpuleak.system.log import describe_failure, join_log
from gpuleak.system.signals import blocking
from gpuleak.system.units import log_safe
from gpuleak.system.vendors import Simulation
from gpuleak.trace.writer import require_writable
from gpuleak.workflows.cluster.parts import Parts
from gpuleak.workflows.metrics_file import require_metrics_file


class RankOutcome(NamedTuple):
    """How one rank ended."""

    exit_status: int
    encoded_trace: bytes
    """The job's merged trace. Empty in all but the job's last rank."""


def run_member(
    command: Sequence[str],
    output: Path,
    membership: Membership,
    *,
    simulate: Simulation,
    journal_parent: Path | None,
    with_source: bool,
    say: Callable[[str], None],
    reclaim_from: Sequence[str] | None = None,
    wait_s: float = 0,
    metrics: Path | None = None,
) -> RankOutcome:
    """Runs one rank of `srun gpuleak run`, in which every rank has a gpuleak of its own."""
    require_runnable(command[0])
    require_writable(output)
    if metrics:
        require_metrics_file(metrics, output)
    ticket = JobTicket(
        membership.job,
        Parts.beside(output, membership.job).folder,
        simulate,
        journal_parent and journal_parent.absolute(),
        with_source,
        output.absolute(),
        membership.member_count,
        wait_s=wait_s,
        metrics=metrics and metrics.absolute(),
        has_named_members=membership.is_by_hand,
    ).reclaiming(reclaim_from)
    return _run_with_agent(command, None, ticket, membership.member, say)


def join_node(
    command: Sequence[str], ticket: JobTicket, name: str, pid: int | None = None
) -> NodeRegistration:
    """Joins this node's share of a job, and starts its agent if no one has yet."""

    def start_agent(folder: JournalFolder, agent_lock: int) -> None:
        folder.populate(list(command), ticket.simulated, reclaim_from=ticket.reclaim_patterns)
        # Blocked until it has its handlers, so that an early signal does not kill it.
        with blocking(PASSED_ON):
            subprocess.Popen(
                [
                    *python_running("gpuleak.workflows.cluster.node_agent"),
                    folder.root,
                    ticket.encode(),
                ],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=untraced_environment(),
                pass_fds=[agent_lock],
                start_new_session=True,
            )

    registration = NodeRegistration(ticket, name, start_agent, pid)
    _wait_for_sampler(registration.folder, 30 if ticket.simulated else 1)
    return registration


def _run_with_agent(
    command: Sequence[str],
    executable: str | None,
    ticket: JobTicket,
    name: str,
    say: Callable[[str], None],
) -> RankOutcome:
    with Supervisor() as supervisor:
        registration, environment = None, untraced_environment()
        # One node's trouble must not end a job that runs on hundreds.
        try:
            registration = join_node(command, ticket, name)
            environment = job_environment(registration.folder, ticket.simulated) | ticket.variables
        except Exception as error:
            cause = describe_failure(error)
            say(f"{os.uname().nodename} is not traced: {cause} Try another --journal-dir.")
        status = supervisor.wait(supervisor.start(command, environment, executable=executable))
        try:
            if registration and ticket.wait_s:
                wait_for_survivors(supervisor, registration.folder, ticket.wait_s, say)
            with supervisor.finishing():
                agent_result = registration.leave(status) if registration else AgentResult()
        except (Exception, KeyboardInterrupt) as error:
            agent_result = AgentResult([f"did not wait for the trace: {describe_failure(error)}"])
    for message in agent_result.messages:
        say(message)
    return RankOutcome(status, agent_result.trace)


def _wait_for_sampler(folder: JournalFolder, timeout_s: float) -> None:
    deadline = time.monotonic() + timeout_s
    while time.monotonic() < deadline:
        if any(each.stat().st_size for each in folder.node_log.iterdir()):
            return
        time.sleep(0.01)


def main() -> None:
    """Runs a rank on another node.

    remote/restart_rank.c starts this: first without a command, to see that it works.
    """

    def say(message: str) -> None:
        with contextlib.suppress(OSError):
            os.write(2, os.fsencode(log_safe(f"gpuleak: {message}")) + b"\n")

    ticket, words = JobTicket.decode(sys.argv[1]), sys.argv[2:]
    if words:
        join_log(ticket.log)
        program, *command = words
        named = shutil.which(command[0])
        executable = None if named and os.path.samefile(named, program) else program
        try:
            with keeping_job_status(say):
                exit_like_job(_run_with_agent(command, executable, ticket, "", say).exit_status)
        except GpuleakError as error:
            say(str(error))
            sys.exit(error.exit_status)
