"""The `gpuleak` command. Commands import what they need when they run, to keep --help quick."""

import contextlib
import os
import signal
import sys

import click

from gpuleak import __version__
from gpuleak.cli.attach import attach
from gpuleak.cli.check import check
from gpuleak.cli.common import say
from gpuleak.cli.demo import demo
from gpuleak.cli.diff import diff
from gpuleak.cli.doctor import doctor
from gpuleak.cli.fix import fix
from gpuleak.cli.merge import merge
from gpuleak.cli.recover import recover
from gpuleak.cli.redact import redact
from gpuleak.cli.report import report
from gpuleak.cli.run import run
from gpuleak.cli.watch import watch
from gpuleak.errors import GpuleakError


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


def main() -> None:
    try:
        sys.exit(gpuleak.main(prog_name="gpuleak", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit(128 + signal.SIGINT)
    except GpuleakError as error:
        say(str(error))
        sys.exit(error.exit_status)
    except OSError as error:
        say(f"{error}. Check the path, its permissions and the free space.")
        with contextlib.suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        sys.exit(2)
