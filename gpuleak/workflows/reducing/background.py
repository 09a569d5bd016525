"""Runs the reducer beside a job. The job does not wait for what that imports."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from gpuleak.system.journal_folder import JournalFolder, Run
from gpuleak.system.log import describe_failure, ignoring
from gpuleak.trace.model import Trace
from gpuleak.workflows.cluster.parts import PartWriter

if TYPE_CHECKING:
    from gpuleak.workflows.reducing.own_process import ReducerProcess
    from gpuleak.workflows.reducing.reducer import Reducer

_STOPPING_S = 5
IN_THREAD_S = 1.0
"""The processor time after which it moves to its own process. Short runs are spared the fork."""


class BackgroundReducer:
    """Starts in a thread. If it fails, the end of the job makes up for that from its checkpoint."""

    def __init__(self, folder: JournalFolder, run: Run, say: Callable[[str], None]) -> None:
        self._folder, self._run, self._say = folder, run, say
        self._stop = threading.Event()
        self._thread: threading.Thread | None = None
        self._reducer: Reducer | None = None
        self._process: ReducerProcess | None = None

    @contextlib.contextmanager
    def _reporting_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._reducer = None
            self._end_process()
            cause = describe_failure(error)
            self._say(f"reading the journals failed, and is retried at the end: {cause}")

    def start(self, writer: PartWriter | None) -> None:
        with self._reporting_failure():
            thread = threading.Thread(target=self._follow, args=[writer], daemon=True)
            thread.start()
            self._thread = thread

    def _follow(self, writer: PartWriter | None) -> None:
        with self._reporting_failure():
            from gpuleak.workflows.reducing.reducer import Reducer

            self._reducer = Reducer.start(self._folder, self._run)
            self._reducer.follow(self._stop, writer, IN_THREAD_S)
            if self._stop.is_set():
                return
            from gpuleak.workflows.reducing.own_process import ReducerProcess

            with ignoring(OSError):
                self._process = ReducerProcess(self._reducer)
            if self._process:
                self._reducer = None
                self._process.follow(self._stop, writer)
            else:
                self._reducer.follow(self._stop, writer)

    def stop(self, timeout_s: float | None = None) -> "BackgroundReducer":
        self._stop.set()
        if self._thread:
            self._thread.join(timeout_s)
        return self

    def finish(
        self, run: Run, obstacles: Sequence[str] = (), gaps: Sequence[tuple[str, str]] = ()
    ) -> Trace:
        """As the reducer's own, once it is stopped."""
        from gpuleak.workflows.reducing.reducer import Reducer

        if self._process:
            with self._reporting_failure():
                return self._process.finish(run, obstacles, gaps)
        reducer, self._reducer = self._reducer or Reducer.resume(self._folder, self._run), None
        return reducer.finish(run, obstacles, gaps)

    def _end_process(self) -> None:
        process, self._process = self._process, None
        if process:
            process.close()

    def close(self) -> None:
        self.stop(_STOPPING_S)
        self._end_process()


@contextlib.contextmanager
def reducing(
    folder: JournalFolder, run: Run, say: Callable[[str], None], writer: PartWriter | None = None
) -> Iterator[Callable[[], BackgroundReducer]]:
    """Runs a reducer. What this yields stops it, and returns it for its `finish`."""
    # numpy's import would start a thread on each of the job's cores, and let it spin a while.
    # This leaves os.environ as it is, and so the next job's environment.
    os.putenv("OPENBLAS_NUM_THREADS", "1")
    with contextlib.closing(BackgroundReducer(folder, run, say)) as reducer:
        reducer.start(writer)
        yield reducer.stop
