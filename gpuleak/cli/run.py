"""`gpuleak run`: traces a new job, from outside it or as one of a launcher's ranks."""

import os
import sys
from contextlib import nullcontext
from pathlib import Path

import click

from gpuleak.cli import common
from gpuleak.cli.foreign_exit import guarding_exit_status
from gpuleak.system.log import describe_failure
from gpuleak.system.vendors import Simulation


def _status_of_job() -> int:
    from gpuleak.launch.job import Supervisor, shell_status

    return shell_status(Supervisor.latest_job.wait()) if Supervisor.latest_job else 2


@click.command(context_settings={"allow_interspersed_args": False})
@common.trace_output_option
@common.reclaim_option
@common.reclaim_from_option
@common.simulate_option
@common.journal_option
@common.source_option
@click.option("--alone", is_flag=True, help="Under a launcher, do not join the other ranks' trace.")
@common.verbose_option
@click.argument("command", nargs=-1, required=True, metavar="-- COMMAND...")
@guarding_exit_status(_status_of_job)
def run(
    output: Path,
    reclaim: bool,
    holders: tuple[str, ...],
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
    from gpuleak.launch.launchers import find_membership, find_unjoined_rank
    from gpuleak.sampler.process import SamplerProcess

    reclaim_from = common.reclaim_patterns(reclaim, holders)
    trace, encoded_trace = None, b""
    if not alone and (membership := find_membership(command, os.environ)):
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
        )
    else:
        if not alone and (rank := find_unjoined_rank(os.environ)):
            common.say(
                f"{rank} makes this one rank of several, but its launcher names no job that "
                "gpuleak knows, so each rank writes a trace of its own. To get one, start the "
                "launcher under `gpuleak run`. --alone turns this message off."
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
            )
        exit_status, trace = outcome.exit_status, outcome.trace
    try:
        if trace or encoded_trace:
            from gpuleak.trace.reader import decode_trace

            common.show_diagnosis(trace or decode_trace(encoded_trace), sys.stderr, verbose)
    # The job's status matters more than its summary.
    except (Exception, KeyboardInterrupt) as error:
        common.say(f"no summary: {describe_failure(error)} Try `gpuleak report {output}`.")
    exit_like_job(exit_status)
