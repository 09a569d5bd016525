"""`gpuleak merge`: joins the nodes' parts into one trace."""

import sys
from pathlib import Path

import click

from gpuleak.cli import common


@click.command()
@click.argument("parts", nargs=-1, required=True, type=common.PATH, metavar="PART...")
@common.trace_output_option
def merge(parts: tuple[Path, ...], output: Path) -> None:
    """Join the nodes' parts of a job into one trace.

    A PART is a folder TRACE.JOB.parts, a file from one, or one node's whole trace, such as attach
    and recover write. They are left as they are. To compare two times or runs, use diff.
    """
    from gpuleak.workflows.cluster.merge import merge_files

    common.show_diagnosis(merge_files(parts, output, common.say), sys.stderr)
