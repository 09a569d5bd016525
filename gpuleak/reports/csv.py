"""A row for each finding, failed allocation and gap, so that a clean run has none.

A vendor that has never met a real GPU adds a note.
"""

import csv
from typing import TextIO

from gpuleak.diagnosis.model import BOUNDED, Attribution, Diagnosis, Finding
from gpuleak.diagnosis.stacks.spelling import library
from gpuleak.reports import wording
from gpuleak.reports.presentation import failures_of
from gpuleak.system.units import escape_controls

_ATTRIBUTION_COLUMNS = ("library", "processes", "function", "file", "line")
_COLUMNS = (
    *("id", "verdict", "kind", "memory", "bytes", "count"),
    *("bytes_per_s", "bytes_per_iteration", "share_of_growth"),
    *(f"{role}_{name}" for role in ("holder", "owner") for name in _ATTRIBUTION_COLUMNS),
    *("remedy", "summary", "simulated", "run_verdict"),
)


def _cell(value: object) -> object:
    """Makes a value safe to open in a spreadsheet.

    A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
    """
    if not isinstance(value, str):
        return value
    return "'" * value.lstrip().startswith(("=", "+", "-", "@")) + escape_controls(value)


def _attribution_cells(attribution: Attribution | None) -> tuple[object, ...]:
    if attribution is None:
        return (None,) * len(_ATTRIBUTION_COLUMNS)
    place = (
        (attribution.site.function, attribution.site.file, attribution.site.line)
        if attribution.site
        else (None,) * 3
    )
    return library(attribution), wording.processes(attribution.processes), *place


def _row(each: Finding) -> tuple[object, ...]:
    return (
        *(each.id, each.verdict, each.kind, each.memory, each.size_bytes, each.count),
        *(rate and round(rate) for rate in (each.rate_bytes_per_s, each.bytes_per_iteration)),
        each.share_of_growth,
        *_attribution_cells(each.holder),
        *_attribution_cells(each.owner),
        each.remedies[0].setting if each.remedies and each.verdict != BOUNDED else None,
        each.summary,
    )


def write_csv(diagnosis: Diagnosis, file: TextIO) -> None:
    rows = [dict(zip(_COLUMNS, _row(finding), strict=False)) for finding in diagnosis.findings]
    rows += ({"verdict": "out-of-memory", "summary": e.text} for e in failures_of(diagnosis))
    rows += ({"verdict": "not-seen", "summary": gap} for gap in diagnosis.gaps)
    rows += ({"verdict": "note", "summary": each} for each in diagnosis.caveats)
    writer = csv.DictWriter(file, _COLUMNS, lineterminator="\n")
    writer.writeheader()
    run = {"simulated": diagnosis.simulated, "run_verdict": diagnosis.verdict}
    for row in rows:
        writer.writerow({name: _cell(value) for name, value in row.items()} | run)
