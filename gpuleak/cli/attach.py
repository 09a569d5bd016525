"""`gpuleak attach`: traces a job that is already running."""

import sys
from pathlib import Path

import click

from gpuleak.cli import common
from gpuleak.errors import GpuleakError


@click.command()
@click.argument("pids", nargs=-1, type=click.IntRange(1, 2**31 - 1), metavar="PID...")
@common.trace_output_option
@click.option("--duration", metavar="TIME", help="Such as 60 or 10min.  [default: until Ctrl-C]")
@click.option("--until-decided", is_flag=True, help="End sooner, once the verdict is clear.")
@click.option(
    "--gpu",
    "gpus",
    multiple=True,
    metavar="GPU",
    help="Every process on it: a number, UUID, PCI address or all.",
)
@click.option("--no-children", is_flag=True, help="Leave out the processes' descendants.")
@click.option("--no-inject", is_flag=True, help="Load nothing: use the GPU's figures alone.")
@common.reclaim_option
@common.reclaim_from_option
@common.no_pools_option
@common.metrics_option
@common.journal_option
@common.source_option
@common.verbose_option
def attach(
    pids: tuple[int, ...],
    output: Path,
    duration: str | None,
    until_decided: bool,
    gpus: tuple[str, ...],
    no_children: bool,
    no_inject: bool,
    reclaim: bool,
    holders: tuple[str, ...],
    metrics: Path | None,
    journal_dir: Path | None,
    source: bool,
    verbose: bool,
) -> None:
    """Trace a job that is already running, and then leave it running.

    Takes in every descendant that uses a GPU, so a launcher's pid is enough.
    """
    from gpuleak.attach.target_search import TargetChoice
    from gpuleak.workflows.attach import attach_and_record

    duration_s = common.seconds_of("--duration", duration)
    if not pids and not gpus:
        raise GpuleakError("Nothing to attach to. Name a pid, or write --gpu all.")
    reclaim_from = common.reclaim_patterns(reclaim, holders)
    if no_inject and reclaim_from is not None:
        raise GpuleakError("Reclaiming needs the hook in each process. Leave out --no-inject.")
    names = [name.strip() for each in gpus for name in each.split(",")]
    trace = attach_and_record(
        TargetChoice(pids, names, not no_children),
        output,
        duration_s=duration_s,
        until_decided=until_decided,
        inject=not no_inject,
        journal_parent=journal_dir,
        with_source=source,
        say=common.say,
        reclaim_from=reclaim_from,
        metrics=metrics,
    )
    common.show_diagnosis(trace, sys.stderr, verbose)
