"""Traces a pytest session, and judges each test by what happened while it ran."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from gpuleak.capture import clock
from gpuleak.capture.folder import JournalFolder
from gpuleak.capture.job import Supervisor, shell_status
from gpuleak.diagnosis.diagnose import diagnose
from gpuleak.diagnosis.gate import Policy, rule
from gpuleak.diagnosis.left_behind import find_gains
from gpuleak.diagnosis.selection import Selection
from gpuleak.journal.gaps import find_gaps
from gpuleak.reports import wording
from gpuleak.trace.model import Trace
from gpuleak.units import format_bytes, inert
from gpuleak.workflows.reducer import Reducer
from gpuleak.workflows.run import captured_job

FOLDER_VARIABLE = "GPULEAK_PYTEST_FOLDER"


def run_pytest_traced(arguments: Sequence[str], simulate: bool) -> int:
    """The hook must be in a process from its start, so pytest starts again."""
    start = f"import sys; sys.path[:] = {sys.path!r}; import pytest; sys.exit(pytest.main())"
    command = [sys.executable, "-c", start, *arguments]
    with Supervisor() as supervisor:
        folder = JournalFolder.create(["pytest", *arguments], simulate, None)
        with captured_job(supervisor, folder, command, {FOLDER_VARIABLE: str(folder.root)}) as job:
            status = supervisor.wait(job)
        folder.remove()
    return shell_status(status)


class TracedSession:
    """Inside the traced pytest."""

    def __init__(self, policy: Policy) -> None:
        self._folder = JournalFolder(Path(os.environ.pop(FOLDER_VARIABLE)))
        self.run = self._folder.read_run()
        self._reducer = Reducer.start(self._folder, self.run)
        self._policy = policy
        self._began_ns = 0
        self.tests_with_calls = 0

    def begin_test(self) -> None:
        self._catch_up()
        self._began_ns = clock.now_ns()
        self._reducer.ledger.forget_history(self._began_ns)

    def _catch_up(self) -> None:
        self._reducer.reduce(None)
        self._reducer.journals.discard_read_segments(self._folder)

    def end_test(self, budget_bytes: float | None) -> list[str]:
        """The lines of the test's failure, or none."""
        ended_ns = clock.now_ns()
        self._catch_up()
        ledger = self._reducer.ledger
        if not ledger.timeline.call_count and not ledger.failures.by_key:
            return []
        self.tests_with_calls += 1
        ledger.latest_ns = max(ledger.latest_ns, ended_ns)
        trace = self._reducer.trace_so_far()
        selection = Selection(start=f"{(self._began_ns - self.run.start_ns) / 1e9:.9f}")
        diagnosis = diagnose(trace, selection)
        policy = (
            self._policy if budget_bytes is None else self._policy._replace(max_bytes=budget_bytes)
        )
        ruling = rule(diagnosis, policy)
        lines = list(ruling.overruns)
        for finding in ruling.failing:
            lines.append(f"{finding.verdict.upper()}  {wording.headline(finding)}")
            lines += (f"  {line}" for line in wording.details(finding))
        if not lines and budget_bytes is not None and not ruling.excused:
            lines = _left_behind(trace, selection, budget_bytes)
        return [
            inert(line) for line in [wording.SIMULATED] * bool(lines and self.run.simulated) + lines
        ]

    def gaps(self) -> list[str]:
        return [inert(text) for _, text in find_gaps(self._reducer.journals, has_ended=False)]


def _left_behind(trace: Trace, selection: Selection, budget_bytes: float) -> list[str]:
    gains = find_gains(trace, selection)
    total = sum(each.size_bytes for each in gains)
    if total <= budget_bytes:
        return []
    lines = [
        f"{format_bytes(total)} left behind is over the budget of {format_bytes(budget_bytes)}"
    ]
    return lines + [
        f"  {format_bytes(each.size_bytes)} {each.kind}, {each.state}: {wording.place(each.site)}"
        for each in gains[:5]
        if each.size_bytes > 0
    ]
