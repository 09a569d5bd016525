"""`gpuleak watch`: follows a running job."""

import os
import shutil
import sys
import time
from pathlib import Path

import click

from gpuleak.cli import common

_INTERVAL_S = 2


@click.command()
@click.argument("trace", type=common.PATH, default="trace.json")
@click.option("--once", is_flag=True, help="Show the present state and exit.")
@click.option(
    "--format",
    "form",
    type=click.Choice(("text", "json"), case_sensitive=False),
    default="text",
    help="json prints one object a line.",
)
def watch(trace: Path, once: bool, form: str) -> None:
    """Follow a running job from another terminal.

    TRACE is the output that `gpuleak run` was given. Ends with the job, or on Ctrl-C.
    """
    from gpuleak.reports.dashboard import dashboard_lines
    from gpuleak.reports.status import status_line
    from gpuleak.workflows.live import is_running, read_current
    from gpuleak.workflows.status import status_of

    ascii_only = not sys.stdout.encoding.lower().startswith("utf")
    while True:
        runs = is_running(trace)
        status = status_of(read_current(trace), runs)
        if form == "json":
            common.print_lines([status_line(status)])
        else:
            width = shutil.get_terminal_size().columns
            if not once:
                click.clear()
            common.print_lines([*dashboard_lines(status.diagnosis, runs, width, ascii_only), ""])
        if once or not runs or _has_no_reader():
            return
        time.sleep(_INTERVAL_S)


def _has_no_reader() -> bool:
    """`print_lines` turns a closed pipe into /dev/null."""
    return os.path.samestat(os.fstat(sys.stdout.fileno()), os.stat(os.devnull))
