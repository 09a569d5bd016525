"""`pytest --gpuleak`. Without that option it only declares its options and its marker."""

import os
from collections.abc import Generator, Sequence
from typing import TYPE_CHECKING, Any

import pluggy
import pytest

from gpuleak.errors import GpuleakError
from gpuleak.system.vendors import VENDORS, Simulation

if TYPE_CHECKING:
    from gpuleak.diagnosis.gate.policy import Policy
    from gpuleak.workflows.pytest_session import SessionRecord


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("gpuleak")
    group.addoption("--gpuleak", action="store_true", help="fail tests that leak GPU memory")
    group.addoption(
        "--gpuleak-simulate", action="store_true", help="the same, on the stand-in driver"
    )
    group.addoption(
        "--gpuleak-simulate-vendor", choices=list(VENDORS), help="the same, on that vendor's"
    )
    group.addoption(
        "--gpuleak-no-pools", action="store_true", help="do not look inside frameworks' pools"
    )


def _simulation(config: pytest.Config) -> Simulation:
    simulation: Simulation = config.option.gpuleak_simulate_vendor or config.option.gpuleak_simulate
    return simulation


def _is_asked_for(config: pytest.Config) -> bool:
    return bool(config.option.gpuleak or _simulation(config))


def _has_workers(config: pytest.Config) -> bool:
    """Whether this is xdist's controller, which runs no test itself."""
    is_distributed = config.getoption("dist", "no") != "no" and config.getoption("tx")
    return bool(
        is_distributed and not (config.option.collectonly or hasattr(config, "workerinput"))
    )


def pytest_cmdline_main(config: pytest.Config) -> int | None:
    """Runs pytest again under the hook, unless this is that second pytest.

    xdist's own hook comes first, and settles whether there are workers.
    """
    if not _is_asked_for(config):
        return None
    from gpuleak.launch.job_ticket import NO_POOLS
    from gpuleak.workflows.pytest_session import FOLDER_VARIABLE, run_pytest_traced

    if config.option.gpuleak_no_pools:
        os.environ.update(NO_POOLS)
    if FOLDER_VARIABLE in os.environ or _has_workers(config):
        return None
    if capture := config.pluginmanager.get_plugin("capturemanager"):
        capture.stop_global_capturing()
    try:
        return run_pytest_traced(config.invocation_params.args, _simulation(config))
    except GpuleakError as error:
        raise pytest.UsageError(str(error)) from None


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "gpuleak(max_bytes): what the test may leave on the GPU under --gpuleak"
    )
    if not _is_asked_for(config):
        return
    from gpuleak.workflows.settings import load_policy

    try:
        policy = load_policy({})
        summary = _Summary(policy)
        plugin = _Distributor(summary) if _has_workers(config) else _Checker(policy, summary)
    except GpuleakError as error:
        raise pytest.UsageError(str(error)) from None
    config.pluginmanager.register(plugin)
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(summary)


class _Checker:
    """The plugin inside a traced pytest, which fails the tests that leak."""

    def __init__(self, policy: "Policy", summary: "_Summary") -> None:
        from gpuleak.workflows.pytest_session import TracedSession

        self._session, self._summary = TracedSession(policy), summary

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(
        self, item: pytest.Item
    ) -> Generator[None, "pluggy.Result[None]", None]:
        self._session.begin_test()
        outcome = yield
        if outcome.excinfo is not None:
            # Its traceback may keep whatever it had.
            self._session.account_for_test()
            return
        try:
            lines = self._session.end_test(_budget_of(item))
        except GpuleakError as error:
            lines = [str(error)]
        if lines:
            outcome.force_exception(pytest.fail.Exception("\n".join(lines), pytrace=False))

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        import msgspec

        record = self._session.end_session()
        if (output := getattr(session.config, "workeroutput", None)) is not None:
            output["gpuleak"] = msgspec.msgpack.encode(record)
        else:
            self._summary.records.append(record)


class _Distributor:
    """The plugin in xdist's controller. Each worker is traced alone, so its tests come in turn."""

    def __init__(self, summary: "_Summary") -> None:
        self._summary = summary
        self._outputs: dict[str, bytes | None] = {}

    def pytest_xdist_setupnodes(self, config: pytest.Config, specs: Sequence[Any]) -> None:
        from gpuleak.workflows.pytest_session import traced_python

        for spec in specs:
            if not spec.popen or spec.via:
                raise pytest.UsageError("--gpuleak traces only this machine's workers. Use -n.")
            spec.python = traced_python(spec.python, _simulation(config))

    def pytest_testnodedown(self, node: Any) -> None:
        self._outputs[node.gateway.id] = getattr(node, "workeroutput", {}).get("gpuleak")

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        import msgspec

        from gpuleak.workflows.pytest_session import SessionRecord

        for worker, output in self._outputs.items():
            if output:
                self._summary.records.append(msgspec.msgpack.decode(output, type=SessionRecord))
            else:
                self._summary.doubts.append(
                    f"Worker {worker} crashed, so its tests were not judged together."
                )


class _Summary:
    """Judges the tests together, and fails a session that leaks or was not seen."""

    def __init__(self, policy: "Policy") -> None:
        self._policy = policy
        self.records: list[SessionRecord] = []
        self.doubts: list[str] = []
        self._lines: list[str] = []

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        from gpuleak.workflows.pytest_session import judge_together

        if session.config.option.collectonly:
            return
        if not any(each.tests_with_calls for each in self.records):
            self.doubts.append("No test made a GPU memory call that was seen.")
        self.doubts += dict.fromkeys(gap for each in self.records for gap in each.gaps)
        status, self._lines = judge_together(self.records, self._policy)
        if session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = status or 3 * bool(self.doubts)

    def pytest_terminal_summary(
        self, terminalreporter: "pytest.TerminalReporter", config: pytest.Config
    ) -> None:
        count = sum(each.tests_with_calls for each in self.records)
        simulated = ", on a simulated GPU" * bool(_simulation(config))
        terminalreporter.write_line(f"gpuleak: {count} test(s) made traced calls{simulated}")
        for caveat in dict.fromkeys(text for each in self.records for text in each.caveats):
            terminalreporter.write_line(caveat)
        if self._lines:
            terminalreporter.section("gpuleak: the tests together", red=True)
            terminalreporter.write_line("\n".join(self._lines))
        for doubt in self.doubts:
            terminalreporter.write_line(f"gpuleak: inconclusive. {doubt}", yellow=True)


def _budget_of(item: pytest.Item) -> float | None:
    from gpuleak.workflows.settings import parse_budget

    marker = item.get_closest_marker("gpuleak")
    if marker is None:
        return None
    origin = f"{item.location[0]}:{(item.location[1] or 0) + 1}"
    values = [*marker.args, *marker.kwargs.values()]
    if len(values) > 1 or set(marker.kwargs) - {"max_bytes"}:
        raise GpuleakError(
            f'{origin}: the marker takes one budget. Write gpuleak(max_bytes="8MiB").'
        )
    return parse_budget("max-bytes", values[0] if values else 0, origin)
