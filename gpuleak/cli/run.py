"""`gpuleak run`: traces a new job, from outside it or as one of a launcher's ranks."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import click

from gpuleak.cli import common
from gpuleak.cli.foreign_exit import guarding_exit_status
from gpuleak.errors import GpuleakError
from gpuleak.system.log import describe_failure
from gpuleak.system.vendors import Simulation


@contextmanager
def _exiting_as_the_job() -> Iterator[None]:
    from gpuleak.launch.job import Supervisor, keeping_job_status, shell_status

    def status_of_job() -> int:
        return shell_status(Supervisor.latest_job.wait()) if Supervisor.latest_job else 2

    with guarding_exit_status(status_of_job), keeping_job_status(common.say):
        yield


@click.command(context_settings={"allow_interspersed_args": False})
@common.trace_output_option
@common.reclaim_option
@common.reclaim_from_option
@common.metrics_option
@click.option("--wait", is_flag=True, help="Also wait for processes that outlive the command.")
@click.option("--wait-limit", metavar="TIME", help="Wait for them, but no longer than this.")
@common.ray_option
@click.option("--job", metavar="NAME", help="Join the trace of all that are given this name.")
@click.option("--members", type=click.IntRange(1, 10**7), metavar="N", help="How many those are.")
@click.option("--member", metavar="NAME", help="Which one this is.  [default: the host's name]")
@common.no_pools_option
@common.simulate_option
@common.journal_option
@common.source_option
@click.option("--alone", is_flag=True, help="Under a launcher, do not join the other ranks' trace.")
@common.verbose_option
@click.argument("command", nargs=-1, required=True, metavar="-- COMMAND...")
@_exiting_as_the_job()
def run(
    output: Path,
    reclaim: bool,
    holders: tuple[str, ...],
    metrics: Path | None,
    wait: bool,
    wait_limit: str | None,
    ray: bool | None,
    job: str | None,
    members: int | None,
    member: str | None,
    simulate: Simulation,
    journal_dir: Path | None,
    source: bool,
    alone: bool,
    verbose: bool,
    command: tuple[str, ...],
) -> None:
    """Run a job and find what holds its GPU memory.

    Follows every child process and rank, prints a summary on stderr, and exits as the command did.
    """
    from gpuleak.launch.environment import untraced_environment
    from gpuleak.launch.job import exit_like_job
    from gpuleak.launch.launchers import find_membership, find_unjoined_rank, named_membership
    from gpuleak.launch.ray_job import is_submitted
    from gpuleak.sampler.process import SamplerProcess

    reclaim_from = common.reclaim_patterns(reclaim, holders)
    wait_s = common.seconds_of("--wait-limit", wait_limit) or (math.inf if wait else 0)
    membership = named_membership(job, member, members)
    if membership and (alone or ray):
        raise GpuleakError(f"--job does not go with {'--ray' if ray else '--alone'}. Drop one.")
    # A driver inherits the variables of whatever launcher started Ray, and is none of its ranks.
    on_ray = is_submitted() and not membership if ray is None else ray
    alone = alone or on_ray
    trace, encoded_trace, has_survivors = None, b"", False
    if not alone and (membership := membership or find_membership(command, os.environ)):
        from gpuleak.workflows.cluster.rank import run_member

        exit_status, encoded_trace = run_member(
            command,
            output,
            membership,
            simulate=simulate,
            journal_parent=journal_dir,
            say=common.say,
            with_source=source,
            reclaim_from=reclaim_from,
            wait_s=wait_s,
            metrics=metrics,
        )
    else:
        if not alone and (rank := find_unjoined_rank(os.environ)):
            common.say(
                f"{rank} makes this one rank of several, but its launcher names no job that "
                "gpuleak knows, so each rank writes a trace of its own. To get one, start the "
                "launcher under `gpuleak run`, or give each --job and --members. --alone turns "
                "this message off."
            )
        # It starts while the rest is imported. A simulated one needs its folder first.
        with nullcontext() if simulate else SamplerProcess(None, untraced_environment()) as sampler:
            from gpuleak.workflows.run import run_job

            outcome = run_job(
                command,
                output,
                simulate=simulate,
                journal_parent=journal_dir,
                say=common.say,
                with_source=source,
                sampler=sampler,
                reclaim_from=reclaim_from,
                metrics=metrics,
                wait_s=wait_s,
                on_ray=on_ray,
            )
        exit_status, trace = outcome.exit_status, outcome.trace
        has_survivors = outcome.has_survivors
    try:
        if trace or encoded_trace:
            from gpuleak.trace.reader import decode_trace

            trace = trace or decode_trace(encoded_trace)
            common.show_diagnosis(trace, sys.stderr, verbose)
            has_survivors |= any(e.code == "still-running" for n in trace.nodes for e in n.gaps)
            if has_survivors and not wait_s:
                common.say("processes outlived the command. To trace them to their end, add --wait")
    # The job's status matters more than its summary.
    except (Exception, KeyboardInterrupt) as error:
        common.say(f"no summary: {describe_failure(error)} Try `gpuleak report {output}`.")
    exit_like_job(exit_status)
