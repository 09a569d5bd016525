"""Keeps the Prometheus text file of `--metrics` current. The job does not wait for what that
imports."""

import contextlib
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from gpuleak.errors import GpuleakError
from gpuleak.system.files import is_stream
from gpuleak.system.journal_folder import JournalFolder, Run
from gpuleak.system.log import describe_failure
from gpuleak.trace.model import Trace
from gpuleak.trace.reader import read_trace
from gpuleak.trace.writer import require_writable

_OUR_START = b"# HELP gpuleak_"
_POLL_S = 0.25
_SHARE = 1 / 50
"""Of the time, for diagnosing."""
_LONGEST_PAUSE_S = 120


def metrics_path(named: Path) -> Path:
    """The file that this node writes."""
    return Path(os.path.realpath(str(named).replace("{host}", socket.gethostname())))


def require_metrics_file(named: Path, output: Path | None) -> None:
    """Raises GpuleakError unless the file can be replaced again and again, with nothing lost."""
    path = metrics_path(named)
    if is_stream(named) or path.is_dir():
        raise GpuleakError(f"--metrics {named} is not a file. Name one, such as gpuleak.prom.")
    if output and path == Path(os.path.realpath(output)):
        raise GpuleakError(f"--metrics and the trace are both {named}. Name another file.")
    require_writable(path)
    with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
        if file.read(len(_OUR_START)) not in (b"", _OUR_START):
            raise GpuleakError(
                f"{path} holds something other than gpuleak's metrics, which would be lost. "
                "Name another file."
            )


class MetricsFile:
    """One run's metrics. Its failures are told, and never end the run."""

    def __init__(
        self, named: Path | None, say: Callable[[str], None], is_one_node: bool = False
    ) -> None:
        """Without a name, it does nothing. With `is_one_node`, other nodes have their own files."""
        self._is_one_node = is_one_node
        self._path, self._say = named and metrics_path(named), say
        self._written: os.stat_result | None = None
        self._is_failing = self._is_shared = False

    @contextlib.contextmanager
    def following(
        self, folder: JournalFolder, complete: Callable[[Trace], Trace] = lambda trace: trace
    ) -> Iterator[None]:
        """Follows the folder's trace so far, to which `complete` may add other nodes."""
        stop = threading.Event()
        thread = threading.Thread(target=self._follow, args=(folder, complete, stop), daemon=True)
        if self._path:
            with self._reporting_failure():
                thread.start()
        try:
            yield
        finally:
            stop.set()
            if thread.is_alive():
                thread.join()

    def finish(self, trace: Trace) -> None:
        """Writes the final figures, which stay until someone removes the file."""
        with self._reporting_failure():
            self._write(trace, is_running=False)

    def _follow(
        self, folder: JournalFolder, complete: Callable[[Trace], Trace], stop: threading.Event
    ) -> None:
        # An earlier run's verdict must not pass for this one's.
        with self._reporting_failure():
            self._write(folder.read_run(), is_running=True)
        seen_ns, pause_s = 0, _POLL_S
        while not stop.wait(pause_s):
            began_s, is_first = time.thread_time(), not seen_ns
            with self._reporting_failure():
                latest = folder.latest_trace
                if latest.exists() and (saved_ns := latest.stat().st_mtime_ns) != seen_ns:
                    seen_ns = saved_ns
                    self._write(complete(read_trace(latest)), is_running=True)
            # The first time is mostly imports.
            cost_s = 0 if is_first else time.thread_time() - began_s
            pause_s = min(max(cost_s / _SHARE, _POLL_S), _LONGEST_PAUSE_S)

    def _write(self, known: Trace | Run, is_running: bool) -> None:
        if self._path is None:
            return
        from prometheus_client import write_to_textfile

        from gpuleak.reports.metrics import Metrics, Start
        from gpuleak.workflows.status import status_of

        if isinstance(known, Run):
            metrics = Metrics(self._path.stem, Start(time.time(), known.simulated))
        else:
            metrics = Metrics(self._path.stem, status_of(known, is_running, self._is_one_node))
        self._notice_other_writer(self._path)
        write_to_textfile(str(self._path), metrics)
        self._written, self._is_failing = self._path.stat(), False

    def _notice_other_writer(self, path: Path) -> None:
        if self._written and not self._is_shared:
            with contextlib.suppress(FileNotFoundError):
                self._is_shared = not os.path.samestat(path.stat(), self._written)
            if self._is_shared:
                self._say(
                    f"something else writes {path} too, so its figures alternate. Give each job "
                    "a file of its own, and on a shared disk put {host} in the name."
                )

    @contextlib.contextmanager
    def _reporting_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self._is_failing:
                self._say(f"the metrics in {self._path} are out of date: {describe_failure(error)}")
            self._is_failing = True
