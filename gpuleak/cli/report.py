"""`gpuleak report`: writes a trace's report in any format."""

import gc
import io
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gpuleak.cli import common
from gpuleak.errors import GpuleakError
from gpuleak.system.units import parse_ranges

if TYPE_CHECKING:
    from gpuleak.diagnosis.model import Diagnosis
    from gpuleak.diagnosis.selection import Selection

_FORMATS = ("text", "json", "html", "markdown", "csv", "perfetto")
_ENDINGS = {
    **dict.fromkeys(("", ".txt", ".text", ".log", ".out"), "text"),
    **dict.fromkeys((".html", ".htm"), "html"),
    **dict.fromkeys((".md", ".markdown"), "markdown"),
    ".json": "json",
    ".csv": "csv",
}


@click.command()
@click.argument("trace", type=common.PATH, default="trace.json")
@click.option(
    "--format",
    "form",
    type=click.Choice(_FORMATS, case_sensitive=False),
    help="[default: by the output's ending, else text]",
)
@click.option("-o", "--output", type=common.PATH, metavar="FILE", help="Write it here.")
@common.from_option
@common.to_option
@click.option("--rank", "ranks", multiple=True, metavar="RANKS", help="Such as 0-3,7.")
@click.option(
    "--device", "devices", multiple=True, metavar="DEVICE", help="A position, UUID or PCI address."
)
@click.option("--redact", is_flag=True, help="Leave out names, paths and arguments' values.")
@common.verbose_option
def report(
    trace: Path,
    form: str | None,
    output: Path | None,
    start: str | None,
    end: str | None,
    ranks: tuple[str, ...],
    devices: tuple[str, ...],
    redact: bool,
    verbose: bool,
) -> None:
    """Say who holds the memory in a trace, and what stops it.

    Needs no GPU and none of the job's files. If the job still runs, reports on it so far.
    """
    from gpuleak.diagnosis.selection import Selection

    numbers = parse_ranges(",".join(ranks)) if ranks else frozenset()
    if numbers is None:
        raise GpuleakError(f"--rank `{','.join(ranks)}` is not a list of ranks. Write 0-3,7.")
    names = frozenset(name.strip() for each in devices for name in each.split(","))
    diagnosis = _diagnose(trace, redact, Selection(start, end, numbers, names))

    from gpuleak.reports.formats import WRITERS
    from gpuleak.reports.text import write_text
    from gpuleak.workflows.saving import save_report

    output = None if str(output) == "-" else output
    ending = output.suffix.lower() if output and not form else ""
    form = form or _ENDINGS.get(ending, "text")
    if form == "text" and output is None:
        with common.ignoring_closed_pipe(sys.stdout):
            write_text(diagnosis, sys.stdout, verbose)
        return
    text = io.StringIO()
    if form == "text":
        write_text(diagnosis, text, verbose)
    else:
        WRITERS[form](diagnosis, text)
    if output:
        save_report(text.getvalue().encode(), output)
        if ending not in _ENDINGS:
            common.say(
                f"wrote {output} as plain text, because {ending} names no format. "
                f"--format takes {', '.join(_FORMATS)}."
                + " For JUnit XML, use `gpuleak check --junit`."
                * (ending == ".xml")
            )
    else:
        with common.ignoring_closed_pipe(sys.stdout):
            sys.stdout.buffer.write(text.getvalue().encode())


def _diagnose(path: Path, redact: bool, selection: "Selection") -> "Diagnosis":
    from gpuleak.diagnosis.diagnose import diagnose
    from gpuleak.trace import redaction
    from gpuleak.workflows.live import read_current
    from gpuleak.workflows.progress import progress

    # A large trace has no garbage, and the search for some takes a fifteenth of the time.
    gc.disable()
    with progress(f"reading {path}", common.say):
        trace = read_current(path)
        return diagnose(redaction.redact(trace) if redact else trace, selection)
