"""Runs the reducer beside a job. The job does not wait for what that imports."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from gpuleak.system.journal_folder import JournalFolder, Run
from gpuleak.system.log import describe_failure
from gpuleak.workflows.cluster.parts import PartWriter

if TYPE_CHECKING:
    from gpuleak.workflows.reducing.reducer import Reducer

_STOPPING_S = 5


@contextlib.contextmanager
def reducing(
    folder: JournalFolder, run: Run, say: Callable[[str], None], writer: PartWriter | None = None
) -> "Iterator[Callable[[], Reducer]]":
    """Runs a reducer in a thread.

    What this yields stops and returns it, or a new one if it failed.
    """
    # numpy's import would start a thread on each of the job's cores, and let it spin a while.
    # This leaves os.environ as it is, and so the next job's environment.
    os.putenv("OPENBLAS_NUM_THREADS", "1")
    stop = threading.Event()
    stopped: list[Reducer] = []

    @contextlib.contextmanager
    def reporting_failure() -> Iterator[None]:
        try:
            yield
        except Exception as error:
            say(
                f"reading the journals failed, and is retried at the end: {describe_failure(error)}"
            )

    @reporting_failure()
    def follow() -> None:
        from gpuleak.workflows.reducing.reducer import Reducer

        reducer = Reducer.start(folder, run)
        reducer.follow(stop, writer)
        stopped.append(reducer)

    def take() -> "Reducer":
        stop.set()
        if thread.is_alive():
            thread.join()
        from gpuleak.workflows.reducing.reducer import Reducer

        return stopped[0] if stopped else Reducer.resume(folder, run)

    thread = threading.Thread(target=follow, daemon=True)
    with reporting_failure():
        thread.start()
    try:
        yield take
    finally:
        stop.set()
        if thread.is_alive():
            thread.join(_STOPPING_S)
