"""`gpuleak check`: passes or fails a run, for CI."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gpuleak.cli import common
from gpuleak.errors import GpuleakError
from gpuleak.system.vendors import Simulation

if TYPE_CHECKING:
    from gpuleak.diagnosis.gate.policy import GateResult
    from gpuleak.diagnosis.model import Diagnosis

_VERDICTS = {0: "passed", 1: "failed", 3: "is inconclusive"}


class _SplitAtDashes(click.Command):
    """Sets aside what follows `--`, which tells a command from a trace and which click drops."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if "--" in args:
            dashes = args.index("--")
            args, ctx.meta["command"] = args[:dashes], args[dashes + 1 :]
        return super().parse_args(ctx, args)


@click.command(cls=_SplitAtDashes)
@click.argument("path", type=common.PATH, required=False, metavar="TRACE | -- COMMAND...")
@click.option("-o", "--output", type=common.PATH, metavar="TRACE", help="Keep a command's trace.")
@click.option("--max-bytes", metavar="SIZE", help="Let leaks pass up to this, such as 64MiB.")
@click.option("--max-count", metavar="N", help="Let leaks pass up to this many references.")
@click.option("--max-rate", metavar="RATE", help="Let leaks pass up to this, such as 1GiB/h.")
@click.option("--max-bytes-per-step", metavar="SIZE", help="Likewise, between two marks.")
@click.option("--max-bytes-per-rank", metavar="SIZE", help="Likewise, in any one rank.")
@click.option("--max-growth", metavar="SIZE", help="Fail if the job grows by more, leak or not.")
@click.option("--max-unexplained", metavar="SIZE", help="Fail on more unexplained growth.")
@click.option("--max-undecided", metavar="SIZE", help="Exit 3 on more.  [default: 64MiB]")
@click.option("--max-undecided-count", metavar="N", help="The same without bytes.  [default: 8]")
@common.from_option
@common.to_option
@click.option("--baseline", type=common.PATH, metavar="TRACE", help="Pass what is no worse there.")
@click.option("--suppressions", type=common.PATH, multiple=True, help="Lines such as leak:PATTERN.")
@click.option(
    "--generate-suppressions",
    "generated",
    type=common.PATH,
    help="Append a suppression for each failing finding to this file.",
)
@click.option("--config", type=common.PATH, help="[default: gpuleak.toml or pyproject.toml]")
@click.option("--junit", type=common.PATH, help="Write JUnit XML here.")
@click.option("--github", is_flag=True, help="Print GitHub Actions annotations.")
@common.ray_option
@common.no_pools_option
@common.simulate_option
@common.journal_option
@common.verbose_option
@click.pass_context
def check(
    context: click.Context,
    /,
    path: Path | None,
    output: Path | None,
    start: str | None,
    end: str | None,
    generated: Path | None,
    config: Path | None,
    junit: Path | None,
    github: bool,
    ray: bool | None,
    simulate: Simulation,
    journal_dir: Path | None,
    verbose: bool,
    **settings: object,
) -> int:
    """Pass or fail a trace or a command, for CI.

    \b
    0  clean
    1  a leak or misuse, or a budget is exceeded
    2  bad usage or input, or gpuleak itself failed
    3  the command failed, or too little was seen to judge
    """
    from gpuleak.diagnosis.gate.policy import evaluate
    from gpuleak.diagnosis.gate.suppressions import suppressions_for
    from gpuleak.diagnosis.selection import Selection
    from gpuleak.launch.ray_job import is_submitted
    from gpuleak.reports.github import annotations
    from gpuleak.reports.junit import junit_xml
    from gpuleak.workflows.live import read_current
    from gpuleak.workflows.run import run_job
    from gpuleak.workflows.saving import append_lines, require_replaceable, save_report
    from gpuleak.workflows.settings import load_policy

    command = context.meta.get("command") or ()
    if bool(command) == (path is not None):
        raise click.UsageError("Name either a trace, or a command after --.")
    no_pools = context.get_parameter_source("no_pools") is click.core.ParameterSource.COMMANDLINE
    if path and (output or simulate or journal_dir or no_pools or ray):
        raise click.UsageError(
            "-o, --ray, --no-pools, --simulate and --journal-dir go with a command after --."
        )
    selection = Selection(start, end)
    policy = load_policy(settings, config, selection)
    for file in filter(None, (junit, generated)):
        require_replaceable(file)
    try:
        trace = (
            read_current(path)
            if path
            else run_job(
                command,
                output,
                simulate=simulate,
                journal_parent=journal_dir,
                say=common.say,
                on_ray=is_submitted() if ray is None else ray,
            ).trace
        )
    except GpuleakError as error:
        raise GpuleakError(str(error), 2) from None
    if trace is None:
        return 2

    # A command's own output keeps stdout to itself.
    diagnosis = common.show_diagnosis(
        trace, sys.stderr if command else sys.stdout, verbose, selection
    )
    gate_result = evaluate(diagnosis, policy)
    if junit:
        save_report(junit_xml(diagnosis, gate_result), junit)
    if generated:
        append_lines(suppressions_for(gate_result.failing), generated)
    if github:
        with common.ignoring_closed_pipe(sys.stdout):
            for line in annotations(
                diagnosis, gate_result, os.environ.get("GITHUB_WORKSPACE", os.getcwd())
            ):
                sys.stdout.buffer.write(f"{line}\n".encode())
    _explain(diagnosis, gate_result)
    return gate_result.exit_status


def _explain(diagnosis: "Diagnosis", gate_result: "GateResult") -> None:
    for finding in diagnosis.findings:
        if excuse := gate_result.excused.get(finding.id):
            common.say(f"{excuse}: {finding.summary}")
    for suppression, count in gate_result.uses.items():
        use = f"used for {count} finding(s)" if count else "unused"
        common.say(
            f"suppression {use}: {suppression.type}:{suppression.pattern} ({suppression.origin})"
        )
    common.say(f"check {_VERDICTS[gate_result.exit_status]}: {gate_result.reason}")
