"""Options and output that several commands share."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO, TypeVar

import click

from gpuleak.errors import GpuleakError
from gpuleak.system.log import logger
from gpuleak.system.reclaim_board import require_patterns
from gpuleak.system.units import log_safe, parse_seconds
from gpuleak.system.vendors import VENDORS

if TYPE_CHECKING:
    from gpuleak.diagnosis.model import Diagnosis
    from gpuleak.diagnosis.selection import Selection
    from gpuleak.trace.model import Trace

_Command = TypeVar("_Command", bound=Callable[..., Any])

PATH = click.Path(path_type=Path, readable=False)

trace_output_option = click.option(
    "-o",
    "--output",
    type=PATH,
    metavar="TRACE",
    default="trace.json",
    show_default=True,
    help="Where to write the trace. An earlier one is kept under a numbered name.",
)
journal_option = click.option(
    "--journal-dir",
    type=PATH,
    metavar="FOLDER",
    help="A local folder for the journals while the job runs.  [default: $TMPDIR]",
)
metrics_option = click.option(
    "--metrics",
    type=PATH,
    metavar="FILE",
    help="Keep Prometheus metrics in this text file, such as gpuleak.prom.",
)
source_option = click.option(
    "--source", is_flag=True, help="Keep the source line of each frame in the trace."
)
reclaim_option = click.option(
    "--reclaim",
    is_flag=True,
    help="Close the IPC mappings that MPI libraries keep of freed memory. This changes the job.",
)
reclaim_from_option = click.option(
    "--reclaim-from",
    "holders",
    multiple=True,
    metavar="PATTERN",
    help="Reclaim, also from the program or library whose file name matches.",
)
from_option = click.option(
    "--from", "start", metavar="WHEN", help="90s, a mark (step:10), or 2026-03-01T14:00 in UTC."
)
to_option = click.option("--to", "end", metavar="WHEN", help="Likewise.")
verbose_option = click.option(
    "-v", "--verbose", is_flag=True, help="Show every finding, with whole stacks."
)


def simulate_option(command: _Command) -> _Command:
    """--simulate and --simulate-vendor, which reach the command as one Simulation."""
    vendor = click.option(
        "--simulate-vendor",
        type=click.Choice(list(VENDORS), case_sensitive=False),
        is_eager=True,
        expose_value=False,
        callback=lambda context, _, name: context.meta.update(simulated_vendor=name),
        help="Use that vendor's stand-in.",
    )
    flag = click.option(
        "--simulate",
        is_flag=True,
        callback=lambda context, _, is_given: context.meta.get("simulated_vendor") or is_given,
        help="Use the stand-in driver in place of a GPU.",
    )
    return flag(vendor(command))


def _switch_pools_off(_context: click.Context, _option: click.Parameter, is_given: bool) -> None:
    if is_given:
        from gpuleak.launch.job_ticket import NO_POOLS

        os.environ.update(NO_POOLS)


no_pools_option = click.option(
    "--no-pools",
    is_flag=True,
    expose_value=False,
    callback=_switch_pools_off,
    help="Do not look inside the pools of PyTorch, CuPy, JAX and RMM.",
)


def _note_ray(_context: click.Context, _option: click.Parameter, ray: bool | None) -> bool | None:
    if ray is False:
        from gpuleak.sampler.ray_drivers import NO_RAY

        os.environ[NO_RAY] = "1"
    return ray


ray_option = click.option(
    "--ray/--no-ray",
    default=None,
    callback=_note_ray,
    help="Trace the command's workers on a Ray cluster.  [default: under `ray job submit`]",
)


def reclaim_patterns(reclaim: bool, holders: Sequence[str]) -> Sequence[str] | None:
    """The user's patterns of holders, or None if nothing is to be reclaimed."""
    require_patterns(holders)
    return holders if reclaim or holders else None


def seconds_of(option: str, text: str | None) -> float | None:
    """Parses an option's length of time. None if the option was not given."""
    seconds = None if text is None else parse_seconds(text)
    if text is not None and not seconds:
        raise GpuleakError(f"{option} `{text}` is not a length of time. Write 90s or 10min.")
    return seconds


@contextlib.contextmanager
def ignoring_closed_pipe(stream: TextIO) -> Iterator[None]:
    """Writes to a stream whose reader may have left, which must not change the exit status."""
    try:
        yield
        stream.flush()
    # rich exits when it meets a closed pipe.
    except (BrokenPipeError, SystemExit):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def say(message: str) -> None:
    """Prints one of gpuleak's own messages on stderr, and logs it."""
    logger.info("%s", message)
    if sys.stderr:
        with contextlib.suppress(OSError), ignoring_closed_pipe(sys.stderr):
            print(log_safe(f"gpuleak: {message}"), file=sys.stderr)


def show_diagnosis(
    trace: "Trace",
    stream: TextIO | None,
    verbose: bool = False,
    selection: "Selection | None" = None,
) -> "Diagnosis":
    """Diagnoses a trace, prints the text report on `stream`, and returns the diagnosis."""
    from gpuleak.diagnosis.diagnose import diagnose
    from gpuleak.reports.text import write_text

    diagnosis = diagnose(trace, selection) if selection else diagnose(trace)
    if stream:
        with ignoring_closed_pipe(stream):
            write_text(diagnosis, stream, verbose)
    return diagnosis


def print_lines(lines: Iterable[str]) -> None:
    """Prints on stdout, escaping what a terminal would obey or its encoding lacks."""
    encoding = sys.stdout.encoding
    with ignoring_closed_pipe(sys.stdout):
        for line in lines:
            print(log_safe(line).encode(encoding, "backslashreplace").decode(encoding))
