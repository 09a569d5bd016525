import sys
from pathlib import Path

import click

from gpuleak.cli import common


@click.command(context_settings={"allow_interspersed_args": False})
@common.trace_output_option
@common.simulate_option
@common.journal_option
@common.source_option
@common.verbose_option
@click.argument("command", nargs=-1, required=True, metavar="-- COMMAND...")
def run(
    output: Path,
    simulate: bool,
    journal_dir: Path | None,
    source: bool,
    verbose: bool,
    command: tuple[str, ...],
) -> None:
    """Run a job and find what holds its GPU memory.

    Follows every child process, prints a summary on stderr, and exits as the command did.
    """
    from gpuleak.capture.job import exit_like_job
    from gpuleak.workflows.run import run_job

    outcome = run_job(
        command,
        output,
        simulate=simulate,
        journal_parent=journal_dir,
        say=common.say,
        with_source=source,
    )
    try:
        if outcome.trace:
            common.show_diagnosis(outcome.trace, sys.stderr, verbose)
    # The job's status matters more than its summary.
    except (Exception, KeyboardInterrupt) as error:
        common.say(f"no summary ({error!r}). Try `gpuleak report {output}`.")
    exit_like_job(outcome.exit_status)
