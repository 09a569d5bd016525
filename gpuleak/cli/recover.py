"""`gpuleak recover`: makes a trace from what a killed run left."""

import sys
from pathlib import Path

import click

from gpuleak.cli import common


@click.command()
@click.argument("folder", type=common.PATH)
@common.trace_output_option
def recover(folder: Path, output: Path) -> None:
    """Make a trace from what a killed run left.

    FOLDER is the one that `gpuleak run` printed when it started. The link TRACE.journals beside
    the intended trace leads there too. Delete both once you have the trace.
    """
    from gpuleak.workflows.recover import recover_trace

    common.show_diagnosis(recover_trace(folder, output, common.say), sys.stderr)
