"""A bug report that is ready to paste."""

import re
import shlex
from collections.abc import Iterable, Iterator
from typing import TextIO

from gpuleak.diagnosis.model import BOUNDED, Diagnosis, Finding
from gpuleak.reports import wording
from gpuleak.reports.chart import draw_chart
from gpuleak.units import inert

_MOST_FRAMES = 40


def _plain(text: str) -> str:
    """Also keeps a tracker from linking @names and #numbers."""
    escaped = re.sub(r"[\\`*_\[\]|~$!]", r"\\\g<0>", inert(text))
    for letter, entity in (("&", "&amp;"), ("<", "&lt;"), (">", "&gt;")):
        escaped = escaped.replace(letter, entity)
    return re.sub(r"[@#]|:(?=//)", r"\g<0>&#8203;", escaped)


def _block(lines: Iterable[str], language: str = "text") -> str:
    body = "\n".join(map(inert, lines))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    return f"{fence}{language}\n{body}\n{fence}"


def _table(rows: Iterable[tuple[str, str]]) -> str:
    return "\n".join(["| | |", "|---|---|", *(f"| {_plain(a)} | {_plain(b)} |" for a, b in rows)])


def _finding(finding: Finding) -> Iterator[str]:
    yield f"### {finding.verdict.capitalize()}: {_plain(wording.headline(finding))}"
    rows = [*wording.facts(finding), ("Why", finding.reason)]
    rows += (("Remedy", f"{each.setting} ({wording.remedy(each)})") for each in finding.remedies)
    yield _table([*rows, *(("Next", advice) for advice in finding.advice)])
    for title, party in (("Holder", finding.holder), ("Owner", finding.owner)):
        if party and party.stack:
            stack = _block(map(wording.stack_line, party.stack[:_MOST_FRAMES]))
            yield f"<details><summary>{title}'s stack</summary>\n\n{stack}\n\n</details>"


def _paragraphs(diagnosis: Diagnosis) -> Iterator[str]:
    yield "## GPU memory report"
    if diagnosis.simulated:
        yield f"**Simulated.** {wording.SIMULATED}"
    if verdict := wording.all_clear(diagnosis):
        yield f"**{verdict[0].capitalize()}:** {_plain(verdict[1])}."
    for finding in diagnosis.findings:
        if finding.verdict != BOUNDED:
            yield from _finding(finding)
    lines = [
        f"Bounded: {e.summary}: {wording.holding(e.holder)}"
        for e in diagnosis.findings
        if e.verdict == BOUNDED
    ]
    lines += [f"NVML: {wording.process_growth(each)}" for each in diagnosis.process_growth]
    lines += [f"Not seen: {gap}" for gap in diagnosis.gaps] + [
        f"Note: {note}" for note in diagnosis.notes
    ]
    if lines:
        yield "\n".join(f"- {_plain(line)}" for line in lines)
    yield f"### Growth\n\n{_plain(wording.growth(diagnosis.growth))}"
    device = max(diagnosis.devices, key=lambda each: each.growth.observed_bytes or 0, default=None)
    if device and (chart := draw_chart(device, 80, ascii_only=False)):
        yield _block(chart)
    yield "### Setup"
    yield _block([shlex.join(diagnosis.command)], "sh")
    only = [("Only", diagnosis.selection)] if diagnosis.selection else []
    yield _table([*diagnosis.versions.items(), ("Run", wording.run_summary(diagnosis)), *only])
    if diagnosis.settings:
        yield _block(f"{name}={shlex.quote(value)}" for name, value in diagnosis.settings.items())


def write_markdown(diagnosis: Diagnosis, file: TextIO) -> None:
    file.write("\n\n".join(_paragraphs(diagnosis)) + "\n")
