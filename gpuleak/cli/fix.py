"""`gpuleak fix`: runs a job under each remedy."""

from pathlib import Path

import click

from gpuleak.cli import common
from gpuleak.system.vendors import Simulation


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "--try",
    "own",
    multiple=True,
    metavar="SETTING",
    help="Also try this: NAME=VALUE or '--mca NAME VALUE'.",
)
@click.option("--timeout", metavar="TIME", help="End each run after this long, such as 10min.")
@click.option(
    "--max-remedies",
    type=click.IntRange(0),
    default=4,
    show_default=True,
    metavar="N",
    help="How many of gpuleak's own to try.",
)
@click.option("--reclaim", is_flag=True, help="Also try `gpuleak run --reclaim`.")
@common.reclaim_from_option
@common.no_pools_option
@common.simulate_option
@common.journal_option
@click.argument("command", nargs=-1, required=True, metavar="-- COMMAND...")
def fix(
    own: tuple[str, ...],
    timeout: str | None,
    max_remedies: int,
    reclaim: bool,
    holders: tuple[str, ...],
    simulate: Simulation,
    journal_dir: Path | None,
    command: tuple[str, ...],
) -> int:
    """Run a job under each remedy, and say which one to use.

    The job runs several times, without input and with its output hidden. gpuleak writes no file.

    \b
    0  a setting stops the leak, or there is none
    1  none stops it
    3  the job failed, or too little was seen
    """
    from gpuleak.diagnosis.gate.policy import evaluate
    from gpuleak.diagnosis.remedies.trials import best
    from gpuleak.launch.program import require_runnable
    from gpuleak.reports.trials import trial_lines
    from gpuleak.workflows.fix import Fixer, parse_candidate

    limit_s = common.seconds_of("--timeout", timeout)
    candidates = [parse_candidate(each) for each in own]
    reclaim_from = common.reclaim_patterns(reclaim, holders)
    require_runnable(command[0])
    trials = []
    try:
        for trial in Fixer(command, simulate, limit_s, journal_dir, common.say).trials(
            candidates, max_remedies, reclaim_from
        ):
            trials.append(trial)
    finally:
        # What was learnt before a Ctrl-C is still worth showing.
        if trials:
            common.print_lines(trial_lines(trials))
    if best(trials):
        return 0
    return evaluate(trials[0].diagnosis).exit_status if trials[0].diagnosis else 3
