import sys
from pathlib import Path

import click

from gpuleak.cli import common
from gpuleak.errors import GpuleakError

_VERDICTS = {0: "passed", 1: "failed", 3: "is inconclusive"}


class _SplitAtDashes(click.Command):
    """click drops the `--` that tells a command from a trace."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if "--" in args:
            dashes = args.index("--")
            args, ctx.meta["command"] = args[:dashes], args[dashes + 1 :]
        return super().parse_args(ctx, args)


@click.command(cls=_SplitAtDashes)
@click.argument("path", type=common.PATH, required=False, metavar="TRACE | -- COMMAND...")
@click.option("-o", "--output", type=common.PATH, metavar="TRACE", help="Keep a command's trace.")
@common.simulate_option
@common.journal_option
@common.verbose_option
@click.pass_context
def check(
    context: click.Context,
    path: Path | None,
    output: Path | None,
    simulate: bool,
    journal_dir: Path | None,
    verbose: bool,
) -> int:
    """Pass or fail a trace or a command, for CI.

    \b
    0  clean
    1  a leak or misuse
    2  bad usage or input
    3  the command failed, too little was seen, or over 64 MiB is undecided
    """
    from gpuleak.trace.reader import read_trace
    from gpuleak.workflows.run import run_job

    command = context.meta.get("command")
    if bool(command) == (path is not None):
        raise click.UsageError("Name either a trace, or a command after --.")
    if path is not None:
        if output or simulate or journal_dir:
            raise click.UsageError("-o, --simulate and --journal-dir go with a command after --.")
        trace = read_trace(path)
    else:
        try:
            outcome = run_job(
                command or (), output, simulate=simulate, journal_parent=journal_dir, say=common.say
            )
        except GpuleakError as error:
            raise GpuleakError(str(error), 2) from None
        if outcome.trace is None:
            return 3
        trace = outcome.trace

    from gpuleak.diagnosis.gate import rule

    # A command's own output keeps stdout to itself.
    ruling = rule(common.show_diagnosis(trace, sys.stderr if command else sys.stdout, verbose))
    common.say(f"check {_VERDICTS[ruling.exit_status]}: {ruling.reason}")
    return ruling.exit_status
