"""Runs the reducer beside a job. The job does not wait for what that imports."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from gpuleak.capture.folder import JournalFolder, Run
from gpuleak.workflows.parts import PartWriter

if TYPE_CHECKING:
    from gpuleak.workflows.reducer import Reducer


@contextlib.contextmanager
def reducing(
    folder: JournalFolder, run: Run, writer: PartWriter | None = None
) -> "Iterator[Callable[[], Reducer]]":
    """What it yields stops the reducer, and returns it."""
    from concurrent.futures import ThreadPoolExecutor

    # numpy's import would start a thread on each of the job's cores, and let it spin a while.
    # This leaves os.environ as it is, and so the next job's environment.
    os.putenv("OPENBLAS_NUM_THREADS", "1")
    stop = threading.Event()

    def follow() -> "Reducer":
        from gpuleak.workflows.reducer import Reducer

        reducer = Reducer.start(folder, run)
        reducer.follow(stop, writer)
        return reducer

    def take() -> "Reducer":
        stop.set()
        return following.result()

    with ThreadPoolExecutor(1) as background:
        following = background.submit(follow)
        try:
            yield take
        finally:
            stop.set()
