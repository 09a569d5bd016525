"""`gpuleak doctor`: shows what works on this machine."""

import os
import textwrap

import click

from gpuleak.system.units import escape_controls

_COLOURS = {"ok": "green", "limited": "yellow", "broken": "red"}


@click.command()
def doctor() -> int:
    """Show what this machine can trace and sample.

    Exits 1 if gpuleak itself does not work here. A missing GPU is only a limit.
    """
    from gpuleak.workflows.doctor import BROKEN, examine

    is_broken = False
    for check in examine():
        is_broken |= check.status == BROKEN
        lines = textwrap.wrap(
            escape_controls(check.detail), 59, break_long_words=False, break_on_hyphens=False
        )
        status = click.style(f"{check.status:8}", fg=_COLOURS[check.status])
        text = f"{status} {check.name:11} " + f"\n{'':21}".join(lines)
        click.echo(text, color=False if os.environ.get("NO_COLOR") else None)
    return int(is_broken)
