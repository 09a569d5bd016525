"""`pytest --gpuleak`. Without that option it only declares its options and its marker."""

import os
from collections.abc import Generator

import pluggy
import pytest

from gpuleak.errors import GpuleakError
from gpuleak.system.vendors import VENDORS, Simulation, caveats


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("gpuleak")
    group.addoption("--gpuleak", action="store_true", help="fail tests that leak GPU memory")
    group.addoption(
        "--gpuleak-simulate", action="store_true", help="the same, on the stand-in driver"
    )
    group.addoption(
        "--gpuleak-simulate-vendor", choices=list(VENDORS), help="the same, on that vendor's"
    )


def _simulation(config: pytest.Config) -> Simulation:
    simulation: Simulation = config.option.gpuleak_simulate_vendor or config.option.gpuleak_simulate
    return simulation


def _is_asked_for(config: pytest.Config) -> bool:
    return bool(config.option.gpuleak or _simulation(config))


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> int | None:
    """Runs pytest again under the hook, unless this is that second pytest."""
    if not _is_asked_for(config):
        return None
    from gpuleak.workflows.pytest_session import FOLDER_VARIABLE, run_pytest_traced

    if FOLDER_VARIABLE in os.environ:
        return None
    if getattr(config.option, "numprocesses", None):
        raise pytest.UsageError("--gpuleak cannot tell tests apart that run at once. Add -n 0.")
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
    if _is_asked_for(config):
        try:
            config.pluginmanager.register(_Checker())
        except GpuleakError as error:
            raise pytest.UsageError(str(error)) from None


class _Checker:
    """The plugin inside the traced pytest, which fails the tests and the session that leak."""

    def __init__(self) -> None:
        from gpuleak.workflows.pytest_session import TracedSession
        from gpuleak.workflows.settings import load_policy

        self._session = TracedSession(load_policy({}))
        self._lines: list[str] = []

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

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if session.config.option.collectonly:
            return
        status, self._lines = self._session.end_session()
        if session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = status or 3 * bool(self._doubts())

    def _doubts(self) -> list[str]:
        unseen = ["No test made a GPU memory call that was seen."] * (
            not self._session.tests_with_calls
        )
        return unseen + self._session.gaps()

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        simulated = ", on a simulated GPU" * self._session.run.simulated
        terminalreporter.write_line(
            f"gpuleak: {self._session.tests_with_calls} test(s) made traced calls{simulated}"
        )
        for caveat in caveats(self._session.vendors):
            terminalreporter.write_line(caveat)
        if self._lines:
            terminalreporter.section("gpuleak: the tests together", red=True)
            terminalreporter.write_line("\n".join(self._lines))
        for doubt in self._doubts():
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
