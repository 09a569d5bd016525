"""Moves a reducer into a process of its own.

There it holds up nothing that gpuleak must do in time, such as passing on a signal, and its death
is not gpuleak's. It is forked, so it keeps what it has imported and the symbols of modules whose
files may be gone by now.
"""

import contextlib
import logging
import os
import signal
import threading
import warnings
from collections.abc import Sequence
from multiprocessing.connection import Connection, Pipe
from typing import Any, NoReturn

# numpy imports this on demand. If another thread were doing so at the fork, its lock would stay.
import numpy.ma  # noqa: F401

from gpuleak.errors import GpuleakError
from gpuleak.system import clock
from gpuleak.system.journal_folder import Run
from gpuleak.system.log import describe_failure, ignoring, logger
from gpuleak.system.signals import blocking
from gpuleak.trace.model import Trace
from gpuleak.trace.reader import decode_trace
from gpuleak.trace.writer import encode_trace
from gpuleak.workflows.cluster.parts import PartWriter
from gpuleak.workflows.reducing.reducer import POLL_S, Reducer

NAME = "gpuleak-reducer"


class ReducerProcess:
    """The reducer as its parent sees it. Its methods raise GpuleakError once it has failed."""

    def __init__(self, reducer: Reducer) -> None:
        self._failure = ""
        self._connection, theirs = Pipe()
        lifeline, self._lifeline = Pipe(duplex=False)
        # They stay blocked there: a scheduler signals every process of a job that may outlive that.
        with theirs, lifeline, blocking(signal.valid_signals()):
            # Python warns of other threads. They hold no lock that it needs.
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", DeprecationWarning)
                self.pid = os.fork()
            if not self.pid:
                _serve(reducer, theirs, lifeline)

    def follow(self, stop: threading.Event, writer: PartWriter | None) -> None:
        while not stop.wait(POLL_S):
            # It speaks unasked only to say why it ends. The writer keeps that error to itself.
            if self._failure or self._connection.poll():
                self._answer()
            if writer:
                writer.update(lambda: self._ask("trace_so_far"))

    def finish(
        self, run: Run, obstacles: Sequence[str] = (), gaps: Sequence[tuple[str, str]] = ()
    ) -> Trace:
        return self._ask("finish", run, obstacles, gaps)

    def _ask(self, *request: object) -> Trace:
        with ignoring(OSError):
            self._connection.send(request)
        return self._answer()

    def _answer(self) -> Trace:
        answer: bytes | str = self._failure or "its process was killed, perhaps for want of memory."
        with ignoring(EOFError, OSError):
            answer = self._connection.recv()
        if isinstance(answer, str):
            self._failure = answer
            raise GpuleakError(answer)
        return decode_trace(answer)

    def close(self) -> None:
        self._lifeline.close()
        # As a container's first process, gpuleak may have reaped it already.
        with contextlib.suppress(ChildProcessError):
            if not os.waitpid(self.pid, os.WNOHANG)[0]:
                os.kill(self.pid, signal.SIGKILL)
                os.waitpid(self.pid, 0)


def _serve(
    reducer: Reducer, parent: "Connection[Any, Any]", lifeline: "Connection[Any, Any]"
) -> NoReturn:
    try:
        os.setsid()
        _drop_descriptors(parent.fileno(), lifeline.fileno())
        with ignoring(OSError), open("/proc/self/comm", "w") as name:
            name.write(NAME)
        threading.Thread(target=_end_with_parent, args=[lifeline], daemon=True).start()
        while True:
            if parent.poll(POLL_S):
                method, *arguments = parent.recv()
                parent.send(encode_trace(getattr(reducer, method)(*arguments)))
                if method == "finish":
                    break
            else:
                reducer.reduce(clock.now_ns(), parent.poll)
    except Exception as error:
        parent.send(describe_failure(error))
    finally:
        os._exit(0)


def _end_with_parent(lifeline: "Connection[Any, Any]") -> None:
    lifeline.poll(None)
    os._exit(0)


def _drop_descriptors(*kept: int) -> None:
    """Lets go of the parent's pipes and locks, whose ends others wait for.

    Their numbers stay taken, since the parent's objects may yet close them.
    """
    logs = (each.stream for each in logger.handlers if isinstance(each, logging.FileHandler))
    nothing = os.open(os.devnull, os.O_RDWR)
    needed = {nothing, *kept, *(each.fileno() for each in logs if each)}
    for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - needed:
        os.dup2(nothing, descriptor)
