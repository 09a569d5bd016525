"""The report for a terminal or a pipe."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from typing import TextIO, TypeVar

from rich.console import Console
from rich.text import Text

from gpuleak.diagnosis.model import BOUNDED, Diagnosis, Finding, ProcessName, StackFrame
from gpuleak.reports import wording
from gpuleak.reports.chart import draw_chart
from gpuleak.units import inert, log_safe

_Item = TypeVar("_Item")

_STYLES = {"LEAK": "bold red", "MISUSE": "bold red", "NO LEAK": "bold green", "BOUNDED": "cyan"}
_LABEL_WIDTH = 12
_MOST_SHOWN = 5
_MOST_ROWS = 8
_KIND_NAMES = {"ipc-mapping": "IPC mappings", "device-memory": "Allocations"}


def write_text(diagnosis: Diagnosis, file: TextIO, verbose: bool = False) -> None:
    _TextReport(diagnosis, file, verbose).write()


class _TextReport:
    def __init__(self, diagnosis: Diagnosis, file: TextIO, verbose: bool) -> None:
        self._diagnosis = diagnosis
        self._verbose = verbose
        self._console = Console(file=file, highlight=False, markup=False, emoji=False)
        if self._console.no_color:
            self._console = Console(file=file, color_system=None)
        if not self._console.is_terminal:
            self._console.width = 80
        self._console.width = max(self._console.width, 40)

    def write(self) -> None:
        diagnosis = self._diagnosis
        if diagnosis.simulated:
            self._tagged("SIMULATED", wording.SIMULATED)
        if verdict := wording.all_clear(diagnosis):
            self._tagged(*verdict)
        serious = [each for each in diagnosis.findings if each.verdict != BOUNDED]
        for finding in self._limited(serious):
            self._finding(finding)
            self._console.print()
        self._count_hidden(serious, "")
        self._bounded([each for each in diagnosis.findings if each.verdict == BOUNDED])
        for gap in self._limited(diagnosis.gaps):
            self._row("Not seen", gap, indent=0, style="yellow")
        self._count_hidden(diagnosis.gaps, "not seen")
        for each in self._limited(diagnosis.process_growth):
            self._row("NVML", wording.process_growth(each), indent=0)
        self._count_hidden(diagnosis.process_growth, "processes")
        if diagnosis.call_count or diagnosis.attached:
            self._failed_allocations()
            self._growth()
            self._balances()
        for note in diagnosis.notes:
            self._row("Note", note, indent=0)
        if diagnosis.selection:
            self._row("Only", diagnosis.selection, indent=0)
        if self._verbose:
            self._row("Command", shlex.join(diagnosis.command), indent=0, wrap=False)
        self._row("Run", wording.run_summary(diagnosis), indent=0)

    def _limited(self, items: Sequence[_Item]) -> Sequence[_Item]:
        return items if self._verbose else items[:_MOST_SHOWN]

    def _count_hidden(self, items: Sequence[object], what: str) -> None:
        if hidden := len(items) - len(self._limited(items)):
            self._line(Text(f"... and {hidden} more {what}".rstrip() + "; --verbose shows all."))

    def _line(self, text: Text) -> None:
        text.rstrip()
        if (safe := log_safe(text.plain)) != text.plain:
            text = Text(safe)
        self._console.print(text, soft_wrap=True)

    def _hanging(self, head: Text, body: str, style: str = "", wrap: bool = True) -> None:
        encoding = self._console.encoding
        text = Text(inert(body).encode(encoding, "backslashreplace").decode(encoding), style)
        lines = text.wrap(self._console, self._console.width - head.cell_len) if wrap else [text]
        for number, line in enumerate(lines):
            self._line(Text.assemble(" " * head.cell_len if number else head, line))

    def _tagged(self, tag: str, text: str, style: str = "bold") -> None:
        self._hanging(Text.assemble((tag, _STYLES.get(tag, "bold yellow")), "  "), text, style)

    def _row(
        self, label: str, text: str, indent: int = 2, style: str = "", wrap: bool = True
    ) -> None:
        width = _LABEL_WIDTH if indent else _LABEL_WIDTH - 1
        head = Text.assemble(" " * indent, (f"{label:{width - 1}} ", "dim"))
        self._hanging(head, text, style, wrap)

    def _finding(self, finding: Finding) -> None:
        self._tagged(finding.verdict.upper(), wording.headline(finding))
        for label, text in wording.facts(finding):
            self._row(label, text)
        if self._verbose or not finding.rate_bytes_per_s or finding.verdict != "leak":
            self._row("Why", finding.reason)
        for advice in finding.advice:
            self._row("Next", advice)
        for number, remedy in enumerate(finding.remedies[: None if self._verbose else 1]):
            self._row(
                "Or" if number else "Try" if finding.labels else "Fix",
                remedy.setting,
                style="bold green",
                wrap=False,
            )
            self._row("", f"({wording.remedy(remedy)})")
        if self._verbose:
            self._row("Id", finding.id)
            self._stacks(finding)

    def _stacks(self, finding: Finding) -> None:
        for variant in finding.variants:
            share = f" ({variant.share:.0%})" if len(finding.variants) > 1 else ""
            if variant.owner_stack != variant.holder_stack:
                self._stack(f"Owner's stack{share}", variant.owner_stack)
            self._stack(f"Holder's stack{share}", variant.holder_stack)
        if finding.failed_allocation:
            self._stack("Failed allocation's stack", finding.failed_allocation.stack)

    def _stack(self, title: str, frames: Sequence[StackFrame]) -> None:
        if frames:
            self._line(Text(f"  {title}", "dim"))
        for frame in frames:
            self._hanging(Text("    "), wording.stack_line(frame), wrap=False)
            if frame.source:
                self._hanging(Text("        "), frame.source, "dim", wrap=False)

    def _bounded(self, findings: list[Finding]) -> None:
        # Stranded memory is always shown, however little it is.
        shown = [
            e for n, e in enumerate(findings) if n < 3 or "stranded" in e.summary or self._verbose
        ]
        for finding in shown:
            if self._verbose:
                self._finding(finding)
                self._console.print()
            else:
                self._tagged("BOUNDED", f"{finding.summary}: {wording.holding(finding.holder)}", "")
        if hidden := len(findings) - len(shown):
            self._line(Text(f"... and {hidden} more bounded; --verbose shows all."))

    def _failed_allocations(self) -> None:
        if not any(finding.failed_allocation for finding in self._diagnosis.findings):
            for failed in self._diagnosis.failed_allocations[: None if self._verbose else 1]:
                self._row("Failed", wording.failed_allocation(failed), indent=0)

    def _growth(self) -> None:
        diagnosis = self._diagnosis
        self._row("Growth", wording.growth(diagnosis.growth), indent=0)
        devices = sorted(diagnosis.devices, key=lambda each: -(each.growth.observed_bytes or 0))
        for device in devices[: None if self._verbose else 1]:
            if len(devices) > 1 and (self._verbose or device.growth.observed_bytes):
                growth = wording.growth(device.growth) if self._verbose else "grew the most"
                self._row("", f"{device.host} {device.uuid}: {growth}", indent=0)
            ascii_only = not self._console.encoding.startswith("utf")
            for line in draw_chart(device, self._console.width, ascii_only):
                text = Text(line)
                text.highlight_regex("[•*]+", "magenta")
                text.highlight_regex("[░#]+", "cyan")
                self._line(text)

    def _balances(self) -> None:
        """Processes with equal figures share a row when there are many."""
        by_kind = defaultdict(list)
        for balance in self._diagnosis.balances:
            by_kind[balance.kind].append(balance)
        wanted = [*(each.holds for each in self._diagnosis.findings[:1]), *_KIND_NAMES]
        kinds = [kind for kind in dict.fromkeys([*wanted, *sorted(by_kind)]) if kind in by_kind]
        for kind in kinds[: None if self._verbose else 1]:
            balances = sorted(by_kind[kind], key=lambda e: (e.process.rank or 0, e.process.pid))
            is_folded = len(balances) > _MOST_ROWS and not self._verbose
            rows: dict[tuple[int, int, int, int], list[ProcessName]] = defaultdict(list)
            for number, each in enumerate(balances):
                figures = (each.opens, each.closes, each.closes_in_shutdown)
                rows[(*figures, 0 if is_folded else number)].append(each.process)
            title = _KIND_NAMES.get(kind, f"{kind.replace('-', ' ').capitalize()}s")
            heads = f"{'opens':>10}{'closes':>10}{'in shutdown':>13}{'left open':>11}"
            self._console.print()
            self._line(Text(f"{inert(title):20}{heads}", "dim"))
            for (opens, closes, late, _), names in list(rows.items())[
                : _MOST_ROWS if is_folded else None
            ]:
                left = max(opens - closes - late, 0)
                name = wording.processes(names)
                self._line(Text(f"  {name:18}{opens:10,}{closes:10,}{late:13,}{left:11,}"))
            if is_folded and len(rows) > _MOST_ROWS:
                self._line(
                    Text(f"  ... and {len(rows) - _MOST_ROWS} more rows; --verbose shows all.")
                )
