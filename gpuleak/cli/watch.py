"""`gpuleak watch`: follows a running job."""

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
def watch(trace: Path, once: bool) -> None:
    """Follow a running job from another terminal on the same machine.

    TRACE is the output that `gpuleak run` was given. Ends with the job, or on Ctrl-C.
    """
    from gpuleak.diagnosis.diagnose import diagnose
    from gpuleak.reports.dashboard import dashboard_lines
    from gpuleak.workflows.live import read_current, running_folder

    ascii_only = not sys.stdout.encoding.lower().startswith("utf")
    while True:
        is_running = running_folder(trace) is not None
        diagnosis = diagnose(read_current(trace))
        width = shutil.get_terminal_size().columns
        if not once:
            click.clear()
        common.print_lines([*dashboard_lines(diagnosis, is_running, width, ascii_only), ""])
        if once or not is_running:
            return
        time.sleep(_INTERVAL_S)
