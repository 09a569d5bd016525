"""A bug report that is ready to paste."""

import re
import shlex
from collections.abc import Iterable, Iterator
from typing import TextIO

from gpuleak.diagnosis.model import Diagnosis
from gpuleak.reports import wording
from gpuleak.reports.chart import draw_chart
from gpuleak.reports.model import Presentation, Row, ShownFinding, Stack
from gpuleak.reports.presentation import present
from gpuleak.system.units import escape_controls

_MOST_FRAMES = 40
_MOST_STACKS = 2


def _plain(text: str) -> str:
    """Escapes text for Markdown, and keeps a tracker from linking @names and #numbers."""
    escaped = re.sub(r"[\\`*_\[\]|~$!]", r"\\\g<0>", escape_controls(text))
    for letter, entity in (("&", "&amp;"), ("<", "&lt;"), (">", "&gt;")):
        escaped = escaped.replace(letter, entity)
    return re.sub(r"[@#]|:(?=//)", r"\g<0>&#8203;", escaped)


def _block(lines: Iterable[str], language: str = "text") -> str:
    body = "\n".join(map(escape_controls, lines))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    return f"{fence}{language}\n{body}\n{fence}"


def _table(rows: Iterable[Row]) -> str:
    return "\n".join(["| | |", "|---|---|", *(f"| {_plain(a)} | {_plain(b)} |" for a, b in rows)])


def _list(rows: Iterable[Row]) -> str:
    return "\n".join(f"- **{label}:** {_plain(text)}" for label, text in rows)


def _fold(title: str, body: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def _stacks(stacks: Iterable[Stack]) -> Iterator[str]:
    for stack in (each for each in stacks if each.frames):
        yield _fold(stack.title, _block(each.text for each in stack.frames[:_MOST_FRAMES]))


def _finding(finding: ShownFinding) -> Iterator[str]:
    yield _table(finding.facts)
    for label, text, setting in finding.all_steps:
        if setting:
            yield f"**{label}** ({_plain(text)}):\n\n{_block([setting], 'sh')}"
        else:
            yield f"**{label}:** {_plain(text)}"
    yield from _stacks(finding.stacks[:_MOST_STACKS])


def _paragraphs(shown: Presentation) -> Iterator[str]:
    if shown.simulated:
        yield f"**Simulated.** {shown.simulated}"
    yield f"## {shown.headline.tag.capitalize()}: {_plain(shown.headline.in_one_line)}"
    yield _list(
        [("Failed", each.text) for each in shown.failures]
        + list(shown.failure_state)
        + ([("GPU full", shown.until_full)] if shown.until_full else [])
    )
    for each in shown.findings:
        if each.id != shown.headline.finding_id:
            yield f"### {each.number}. {each.tag.capitalize()}: {_plain(each.title)}"
        yield from _finding(each)
    yield from _stacks(each.stack for each in shown.failures[:_MOST_STACKS])
    yield _list(
        ([("Bounded", shown.stranded)] if shown.stranded else [])
        + list(shown.reserve)
        + [("Not seen", gap) for gap in shown.gaps]
        + [(shown.source, each) for each in shown.process_growth]
        + list(shown.notes)
        + ([("Growth", shown.growth)] if shown.growth else [])
    )
    for device in shown.devices[:1] if shown.needs_chart else ():
        if chart := draw_chart(device.report, 80, ascii_only=False):
            yield _block(chart)
    if shown.bounded:
        briefs = "\n".join(f"- {_plain(each.brief)}" for each in shown.bounded)
        yield _fold(wording.counted(len(shown.bounded), "bounded finding"), briefs)
    yield "### Setup"
    yield _block([shown.command], "sh")
    yield _table([*shown.versions, ("Run", shown.run)])
    if shown.settings:
        yield _block(f"{name}={shlex.quote(value)}" for name, value in shown.settings)


def write_markdown(diagnosis: Diagnosis, file: TextIO) -> None:
    file.write("\n\n".join(filter(None, _paragraphs(present(diagnosis)))) + "\n")
