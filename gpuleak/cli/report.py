import io
import os
import sys
from pathlib import Path
from typing import TextIO

import click

from gpuleak.cli import common
from gpuleak.errors import GpuleakError


@click.command()
@click.argument("trace", type=common.PATH, default="trace.json")
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "json"], case_sensitive=False),
    default="text",
    show_default=True,
)
@click.option("-o", "--output", type=common.PATH, metavar="FILE", help="Write it here.")
@common.verbose_option
def report(trace: Path, form: str, output: Path | None, verbose: bool) -> None:
    """Say who holds the memory in a trace, and what stops it.

    Needs no GPU and none of the job's files.
    """
    from gpuleak.diagnosis.diagnose import diagnose
    from gpuleak.reports.json import write_json
    from gpuleak.reports.text import write_text
    from gpuleak.trace.reader import read_trace

    diagnosis = diagnose(read_trace(trace))

    def write(stream: TextIO) -> None:
        if form == "json":
            write_json(diagnosis, stream)
        else:
            write_text(diagnosis, stream, verbose)

    if output is None or str(output) == "-":
        with common.unless_closed(sys.stdout):
            write(sys.stdout)
    else:
        write(text := io.StringIO())
        _save(text.getvalue().encode(), output)


def _save(content: bytes, output: Path) -> None:
    from gpuleak.files import is_stream, write_atomically
    from gpuleak.trace.reader import is_trace

    if is_trace(output):
        raise GpuleakError(f"{output} is a trace and would be lost. Name another file with -o.")
    try:
        if is_stream(output):
            output.write_bytes(content)
        else:
            write_atomically(Path(os.path.realpath(output)), content)
    except OSError as error:
        raise GpuleakError(
            f"Cannot write {output}: {error.strerror}. Name a file in a writable folder with -o."
        ) from None
