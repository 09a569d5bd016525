"""The `gpuleak` command. Commands import what they need when they run, to keep --help quick."""

import atexit
import contextlib
import gc
import os
import signal
import sys
import threading

import click

from gpuleak import __version__
from gpuleak.cli.attach import attach
from gpuleak.cli.check import check
from gpuleak.cli.common import say
from gpuleak.cli.demo import demo
from gpuleak.cli.diff import diff
from gpuleak.cli.doctor import doctor
from gpuleak.cli.fix import fix
from gpuleak.cli.foreign_exit import guarding_exit_status
from gpuleak.cli.merge import merge
from gpuleak.cli.recover import recover
from gpuleak.cli.redact import redact
from gpuleak.cli.report import report
from gpuleak.cli.run import run
from gpuleak.cli.watch import watch
from gpuleak.errors import GpuleakError
from gpuleak.system.log import describe_failure, logger, start_logging


@click.group(
    commands=[run, attach, report, check, fix, diff, watch, redact, merge, recover, demo, doctor],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="gpuleak")
def gpuleak() -> None:
    """Find out why GPU memory keeps growing although your code frees everything.

    \b
    Start with:  gpuleak run -- mpirun -n 2 ./app
    """


@guarding_exit_status(lambda: 2)
def main() -> None:
    """The entry point. Turns any failure into one line on stderr and an exit status."""
    threading.excepthook = _report_thread
    # Each of numpy's threads would take address space, and gpuleak uses none of them.
    # This leaves os.environ as it is, and so the job's environment.
    os.putenv("OPENBLAS_NUM_THREADS", "1")
    # Most objects live to the end, so searching them for garbage is wasted, also at the exit.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    try:
        start_logging()
        logger.info("gpuleak %s, Python %s: %s", __version__, sys.version.split()[0], sys.argv[1:2])
        sys.exit(gpuleak.main(prog_name="gpuleak", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except (click.Abort, KeyboardInterrupt):
        sys.exit(128 + signal.SIGINT)
    # Python's own status would be 1, which means a leak.
    except Exception as error:
        with contextlib.suppress(MemoryError):
            say(describe_failure(error))
        if isinstance(error, OSError):
            with contextlib.suppress(OSError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        sys.exit(error.exit_status if isinstance(error, GpuleakError) else 2)


def _report_thread(failure: threading.ExceptHookArgs) -> None:
    if failure.exc_value:
        say(f"a background task stopped: {describe_failure(failure.exc_value)}")
