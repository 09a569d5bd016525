"""`gpuleak redact`: copies a trace without names and paths."""

from pathlib import Path

import click

from gpuleak.cli import common


@click.command()
@click.argument("trace", type=common.PATH)
@click.option(
    "-o", "--output", type=common.PATH, metavar="TRACE", default="redacted.json", show_default=True
)
def redact(trace: Path, output: Path) -> None:
    """Copy a trace without host names, user names, paths, source lines or arguments' values.

    The names of programs, options, files, functions and marks stay, as do short numbers and
    library settings. Read them before you share it.
    """
    from gpuleak.trace import redaction
    from gpuleak.trace.reader import read_trace
    from gpuleak.trace.writer import require_writable
    from gpuleak.workflows.saving import save_trace

    require_writable(output)
    save_trace(redaction.redact(read_trace(trace)), output, common.say)
