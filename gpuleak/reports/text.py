"""The report for a terminal or a pipe."""

import re
from collections.abc import Sequence
from typing import TextIO

from rich.console import Console
from rich.text import Text

from gpuleak.diagnosis.model import Diagnosis
from gpuleak.reports import wording
from gpuleak.reports.chart import draw_chart
from gpuleak.reports.model import BalanceTable, Presentation, ShownFinding, Stack
from gpuleak.reports.presentation import present
from gpuleak.system.units import escape_controls, log_safe

_STYLES = {"LEAK": "bold red", "MISUSE": "bold red", "NO LEAK": "bold green", "BOUNDED": "cyan"}
_LABEL_WIDTH = 12
_MOST_IN_FULL = 3
_MOST_FINDINGS = 10
_MOST_ROWS = 5
_FIGURE = re.compile(r"(\+ [\d.]*)?\d [KMGT]?i?B( unexplained)?\b|\d% of growth")
_UNBREAKABLE = "\ue000"
"""Stands for a space while lines are wrapped. `escape_controls` lets none in from a trace."""


def write_text(diagnosis: Diagnosis, file: TextIO, verbose: bool = False) -> None:
    _TextReport(present(diagnosis), file, verbose).write()


class _TextReport:
    """Lays out a presentation in lines that fit the terminal."""

    def __init__(self, shown: Presentation, file: TextIO, verbose: bool) -> None:
        self._shown = shown
        self._verbose = verbose
        self._console = Console(file=file, highlight=False, markup=False, emoji=False)
        if self._console.no_color:
            self._console = Console(file=file, color_system=None)
        if not self._console.is_terminal:
            self._console.width = 80
        self._console.width = max(self._console.width, 40)

    def write(self) -> None:
        shown = self._shown
        if shown.simulated:
            self._tagged("SIMULATED", shown.simulated)
        self._headline()
        self._findings()
        if shown.stranded and not self._verbose:
            self._row("Bounded", shown.stranded, indent=0)
        for label, text in () if self._verbose else shown.reserve:
            self._row(label, text, indent=0)
        self._rows("Not seen", shown.gaps, indent=0, style="yellow")
        self._rows(shown.source, shown.process_growth, indent=0)
        if shown.growth:
            self._row("Growth", shown.growth, indent=0)
            if shown.needs_chart or self._verbose:
                self._charts()
        if self._verbose:
            for table in shown.balances:
                self._balances(table)
            self._console.print()
        for label, note in shown.notes:
            self._row(label, note, indent=0)
        if self._verbose:
            self._row("Command", shown.command, indent=0, wrap=False)
        self._row("Run", shown.run, indent=0)

    def _line(self, text: Text) -> None:
        text.rstrip()
        if (safe := log_safe(text.plain)) != text.plain:
            text = Text(safe)
        self._console.print(text, soft_wrap=True)

    def _hanging(self, head: Text, body: str, style: str = "", wrap: bool = True) -> None:
        """Prints `body` after `head`, with its further lines indented to match."""
        encoding = self._console.encoding
        lines = [escape_controls(body).encode(encoding, "backslashreplace").decode(encoding)]
        if wrap:
            text = Text(_FIGURE.sub(lambda each: each[0].replace(" ", _UNBREAKABLE), lines[0]))
            wrapped = text.wrap(self._console, self._console.width - head.cell_len)
            lines = [each.plain.replace(_UNBREAKABLE, " ") for each in wrapped]
        for number, line in enumerate(lines):
            self._line(Text.assemble(" " * head.cell_len if number else head, (line, style)))

    def _tagged(self, tag: str, text: str, number: str = "") -> None:
        head = Text.assemble(number, (tag, _STYLES.get(tag, "bold yellow")), "  ")
        self._hanging(head, text, "bold")

    def _row(
        self, label: str, text: str, indent: int = 2, style: str = "", wrap: bool = True
    ) -> None:
        width = _LABEL_WIDTH if indent else _LABEL_WIDTH - 1
        head = Text.assemble(" " * indent, (f"{label:{width - 1}} ", "dim"))
        self._hanging(head, text, style, wrap)

    def _rows(self, label: str, texts: Sequence[str], indent: int = 2, style: str = "") -> None:
        for text in texts[: None if self._verbose else _MOST_ROWS]:
            self._row(label, text, indent, style)
        if not self._verbose and len(texts) > _MOST_ROWS:
            self._row("", f"... and {len(texts) - _MOST_ROWS:,} more; --verbose shows all.", indent)

    def _headline(self) -> None:
        shown, headline = self._shown, self._shown.headline
        self._tagged(headline.tag, headline.text)
        for addition in headline.additions:
            self._hanging(Text(" " * (len(headline.tag) + 2)), addition, "bold")
        indent = 2 if shown.findings else 0
        self._rows("Failed", [each.text for each in shown.failures], indent)
        for label, text in shown.failure_state:
            self._row(label, text, indent)
        if shown.until_full:
            self._row("GPU full", shown.until_full)

    def _findings(self) -> None:
        shown = self._shown
        if self._verbose:
            for finding in (*shown.findings, *shown.bounded):
                self._finding(finding)
            for failure in shown.failures:
                self._stack(failure.stack)
        else:
            for finding in shown.findings[:_MOST_IN_FULL]:
                self._finding(finding)
            self._briefly(shown.findings[_MOST_IN_FULL:])
        if shown.findings or (self._verbose and shown.bounded):
            self._console.print()

    def _title(self, finding: ShownFinding, text: str) -> None:
        """Prints a finding's first line.

        Under a headline that is their total, numbers keep findings from reading as verdicts.
        """
        is_under_total = self._shown.findings and not self._shown.headline.finding_id
        self._tagged(finding.tag, text, f"{finding.number}. " if is_under_total else "")

    def _finding(self, finding: ShownFinding) -> None:
        if finding.id != self._shown.headline.finding_id:
            self._console.print()
            self._title(finding, finding.title)
        for label, text in finding.facts:
            self._row(label, text)
        for label, text, setting in finding.all_steps if self._verbose else finding.steps:
            if setting:
                self._row(label, setting, style="bold green", wrap=False)
                self._row("", f"({text})")
            else:
                self._row(label, text)
        if self._verbose:
            self._row("Id", finding.id)
            for stack in finding.stacks:
                self._stack(stack)

    def _briefly(self, findings: Sequence[ShownFinding]) -> None:
        if not findings:
            return
        self._console.print()
        named = findings[: _MOST_FINDINGS - _MOST_IN_FULL]
        for finding in named:
            self._title(finding, finding.brief)
        hidden = len(findings) - len(named)
        more = f"... and {wording.counted(hidden, 'more finding')}. " if hidden else ""
        self._line(Text(f"{more}--verbose shows each in full.", "dim"))

    def _stack(self, stack: Stack) -> None:
        if stack.frames:
            self._line(Text(f"  {stack.title}", "dim"))
        for frame in stack.frames:
            self._hanging(Text("    "), frame.text, "bold" * frame.is_site, wrap=False)
            if frame.source:
                self._hanging(Text("        "), frame.source, "dim", wrap=False)

    def _charts(self) -> None:
        devices = self._shown.devices
        for device in devices[: None if self._verbose else 1]:
            report = device.report
            if len(devices) > 1 and (self._verbose or report.growth.observed_bytes):
                growth = device.growth if self._verbose else "grew the most"
                self._row("", f"{report.host} {report.uuid}: {growth}", indent=0)
            ascii_only = not self._console.encoding.startswith("utf")
            for line in draw_chart(report, self._console.width, ascii_only):
                text = Text(line)
                text.highlight_regex("[•*]+", "magenta")
                text.highlight_regex("[░#]+", "cyan")
                self._line(text)

    def _balances(self, table: BalanceTable) -> None:
        self._console.print()
        heads = "".join(f"{each:>13}" for each in table.columns)
        self._line(Text(f"{escape_controls(table.title):26}{heads}", "dim"))
        for row in table.rows:
            self._line(Text(f"  {row.processes:24}{''.join(f'{e:13,}' for e in row.figures)}"))
