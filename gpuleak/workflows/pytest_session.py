"""Traces a pytest session, and judges each test by what happened while it ran, and then all."""

import ctypes
import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from gpuleak.diagnosis.diagnose import diagnose
from gpuleak.diagnosis.gate.left_behind import find_gains
from gpuleak.diagnosis.gate.policy import PASSED, GateResult, Policy, evaluate
from gpuleak.diagnosis.model import MISUSE, UNDECIDED, Finding
from gpuleak.diagnosis.selection import Selection
from gpuleak.diagnosis.stacks.spelling import place
from gpuleak.errors import GpuleakError
from gpuleak.journal.gaps import find_gaps
from gpuleak.launch.job import Supervisor, shell_status
from gpuleak.ledger.holdings import Holding
from gpuleak.ledger.ledger import Ledger
from gpuleak.reports import wording
from gpuleak.system import clock
from gpuleak.system.installation import python_running
from gpuleak.system.journal_folder import JournalFolder
from gpuleak.system.log import join_log
from gpuleak.system.units import escape_controls, format_bytes, log_safe
from gpuleak.system.vendors import Simulation, caveats, simulated_vendor
from gpuleak.trace.merging import merge_traces
from gpuleak.trace.model import ACCOUNTED, Trace
from gpuleak.workflows.reducing.reducer import Reducer
from gpuleak.workflows.run import captured_job

FOLDER_VARIABLE = "GPULEAK_PYTEST_FOLDER"


def run_pytest_traced(arguments: Sequence[str], simulate: Simulation) -> int:
    """Runs pytest under the hook, and returns its exit status.

    The hook must be in a process from its start, so pytest starts again.
    """
    start = f"import sys; sys.path[:] = {sys.path!r}; import pytest; sys.exit(pytest.main())"
    return _run_traced([sys.executable, "-c", start, *arguments], ["pytest", *arguments], simulate)


def traced_python(python: str | None, simulate: Simulation) -> str:
    """What xdist is to start a worker with, in place of `python`, to have it traced by itself."""
    wrapper = python_running("gpuleak.workflows.pytest_session")
    command = shlex.split(python) if python else [sys.executable]
    return shlex.join([*wrapper, simulated_vendor(simulate).name if simulate else "", *command])


def main() -> None:
    """Runs an xdist worker. Its arguments are the stand-in's vendor, if any, and the command."""
    vendor, *command = sys.argv[1:]
    try:
        sys.exit(_run_traced(command, ["pytest"], vendor or False))
    except GpuleakError as error:
        sys.exit(log_safe(f"gpuleak: {error}"))


def _run_traced(command: Sequence[str], shown: list[str], simulate: Simulation) -> int:
    join_log()
    with Supervisor() as supervisor:
        folder = JournalFolder.create(shown, simulate, None)
        with captured_job(supervisor, folder, command, {FOLDER_VARIABLE: str(folder.root)}) as job:
            status = supervisor.wait(job)
        folder.remove()
    return shell_status(status)


class SessionRecord(Struct, frozen=True):
    """What one pytest process saw of its tests. An xdist worker sends this to its controller."""

    trace: Trace
    tests_with_calls: int
    gaps: list[str]
    caveats: list[str]


class TracedSession:
    """Judges the tests from inside the traced pytest.

    It keeps two ledgers: one that forgets its history at each test, and one of the whole session.
    """

    def __init__(self, policy: Policy) -> None:
        self._folder = JournalFolder(Path(os.environ.pop(FOLDER_VARIABLE)))
        self.run = self._folder.read_run()
        self._reducer = Reducer.start(self._folder, self.run)
        self._whole = self._reducer.second_ledger = Ledger()
        self._accounted: set[Holding] = set()
        """The session's holdings that a test has failed for, or has a budget for."""
        self._entered_before: dict[Holding, int] = {}
        self._policy = policy
        self._began_ns = self._work_before = 0
        self.tests_with_calls = 0
        # Missing if the hook could not be loaded, which the session's end reports.
        self._flush_pools = getattr(ctypes.CDLL(None), "gpuleak_flush_pools", lambda: None)

    def begin_test(self) -> None:
        self._catch_up()
        self._began_ns = clock.now_ns()
        self._reducer.ledger.forget_history(self._began_ns)
        self._entered_before = {each: each.entered for each in self._whole.holdings.by_key.values()}
        self._work_before = self._work()

    def _work(self) -> int:
        return sum(each.total for each in self._whole.holdings.clocks.values())

    def _catch_up(self) -> None:
        self._flush_pools()
        self._reducer.reduce(None)
        self._reducer.read_work_clocks()
        self._reducer.journals.discard_read_segments(self._folder)

    def end_test(self, budget_bytes: float | None) -> list[str]:
        """Judges the test that just ran. Returns the lines of its failure, or none."""
        self._catch_up()
        ledger = self._reducer.ledger
        # Tests are the session's iterations, however much or little each of them computes.
        if self._work() > self._work_before:
            process = next(iter(self._reducer.journals.processes))
            self._whole.count_mark(process, "test", self._whole.latest_ns)
        if not ledger.timeline.call_count and not ledger.failures.by_key:
            return []
        self.tests_with_calls += 1
        trace = self._reducer.trace_so_far()
        selection = Selection(start=f"{(self._began_ns - self.run.start_ns) / 1e9:.9f}")
        diagnosis = diagnose(trace, selection)
        policy = (
            self._policy if budget_bytes is None else self._policy._replace(max_bytes=budget_bytes)
        )
        gate_result = evaluate(diagnosis, policy)
        lines = _failure_lines(gate_result)
        if not lines and budget_bytes is not None and not gate_result.excused:
            lines = _left_behind(trace, selection, budget_bytes)
        if lines or gate_result.excused or budget_bytes is not None:
            self.account_for_test()
        return _shown(lines, self.run.simulated)

    def account_for_test(self) -> None:
        """Keeps what the last test left from being held against the session as well."""
        self._catch_up()
        holdings = self._whole.holdings.by_key.values()
        self._accounted |= {
            e
            for e in holdings
            if e.key.kind != "mark" and e.entered > self._entered_before.get(e, 0)
        }

    def end_session(self) -> SessionRecord:
        self._catch_up()
        for holding in self._accounted:
            holding.key = holding.key._replace(state=ACCOUNTED)
        journals = self._reducer.journals
        return SessionRecord(
            self._reducer.trace_so_far(ledger=self._whole),
            self.tests_with_calls,
            [escape_controls(text) for _, text in find_gaps(journals, has_ended=False)],
            caveats(journals.vendors),
        )


def judge_together(records: Sequence[SessionRecord], policy: Policy) -> tuple[int, list[str]]:
    """The status that `check` would give the tests together, and the lines that say why.

    Each worker counts as a node, so one line's leaks add up and a budget is the whole session's.
    """
    if sum(each.tests_with_calls for each in records) < 2:
        return PASSED, []
    traces = [each.trace for each in records]
    diagnosis = diagnose(merge_traces(traces, 1) if traces[1:] else traces[0])
    # Each misuse has failed its test, and gaps are told apart.
    findings = tuple(each for each in diagnosis.findings if each.verdict != MISUSE)
    gate_result = evaluate(replace(diagnosis, findings=findings, gaps=()), policy)
    undecided = [e for e in findings if e.verdict == UNDECIDED and e.id not in gate_result.excused]
    lines = _failure_lines(gate_result) + _finding_lines(undecided)
    return gate_result.exit_status, _shown(lines, diagnosis.simulated)


def _shown(lines: list[str], is_simulated: bool) -> list[str]:
    return list(map(escape_controls, [wording.SIMULATED] * bool(lines and is_simulated) + lines))


def _failure_lines(gate_result: GateResult) -> list[str]:
    return gate_result.overruns + _finding_lines(gate_result.failing)


def _finding_lines(findings: Sequence[Finding]) -> list[str]:
    lines = []
    for finding in findings:
        lines.append(f"{finding.verdict.upper()}  {wording.headline(finding)}")
        lines += (f"  {line}" for line in wording.details(finding))
    return lines


def _left_behind(trace: Trace, selection: Selection, budget_bytes: float) -> list[str]:
    gains = find_gains(trace, selection)
    total = sum(each.size_bytes for each in gains)
    if total <= budget_bytes:
        return []
    lines = [
        f"{format_bytes(total)} left behind is over the budget of {format_bytes(budget_bytes)}"
    ]
    return lines + [
        f"  {format_bytes(each.size_bytes)} {each.kind}, {each.state}: {place(each.site)}"
        for each in gains[:5]
        if each.size_bytes > 0
    ]
