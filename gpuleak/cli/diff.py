"""`gpuleak diff`: compares the findings of two traces."""

import json
from pathlib import Path

import click

from gpuleak.cli import common


@click.command()
@click.argument("old", type=common.PATH)
@click.argument("new", type=common.PATH)
@click.option(
    "--format", "form", type=click.Choice(["text", "json"]), default="text", show_default=True
)
def diff(old: Path, new: Path, form: str) -> None:
    """Show which findings are new, worse, better or gone.

    They are matched by names, so the two runs may be different builds. To fail on a change, use
    `gpuleak check NEW --baseline OLD`.
    """
    from gpuleak import load
    from gpuleak.diagnosis.gate.comparison import compare
    from gpuleak.reports.changes import change_lines, changes_as_data

    before, after = load(old), load(new)
    changes = compare(before, after)
    if form == "json":
        click.echo(json.dumps(changes_as_data(before, after, changes), indent=2))
    else:
        common.print_lines(change_lines(before, after, changes))
