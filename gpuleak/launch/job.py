"""Runs the job so that each signal reaches it exactly once.

The job stays in gpuleak's process group, which keeps the terminal and job control as they would be
without gpuleak. A signal to that group reaches the job by itself, and one to gpuleak alone must be
passed on. Nothing in a signal says which it was, so an idle probe shares the group: if the
signal kills the probe, the job has it too.
"""

import contextlib
import errno
import math
import os
import resource
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import IO, Any, ClassVar, NoReturn

from gpuleak.errors import GpuleakError
from gpuleak.system import procfs
from gpuleak.system.log import describe_failure, ignoring

PASSED_ON = (
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
)
_ENDING = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM}
_PROBE_WAIT_S = 0.1
_GRACE_S = 5
_UNINTERRUPTED_S = 2


class Supervisor:
    """Starts a job, waits for it, and passes on the signals in PASSED_ON.

    Inside its `with` block those signals do not end gpuleak, so the trace gets written.
    """

    latest_job: "ClassVar[subprocess.Popen[bytes] | None]" = None

    def __init__(self) -> None:
        self._previous_handlers: dict[int, Any] = {}
        self.was_signalled = False
        self.was_told_to_end = False
        self.timed_out = False
        self.on_signal: Callable[[], None] = lambda: None

    def __enter__(self) -> "Supervisor":
        self._arrivals, self._wakeup = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._previous_wakeup = signal.set_wakeup_fd(self._wakeup, warn_on_full_buffer=False)
        for number in (*PASSED_ON, signal.SIGCHLD):
            self._previous_handlers[number] = signal.signal(number, _note_arrival)
        self._ignored = [
            each for each in PASSED_ON if self._previous_handlers[each] == signal.SIG_IGN
        ]
        self._signal_probe, self._has_signal_probe = _start_signal_probe(), True
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_signal_probe()
        for number, handler in self._previous_handlers.items():
            signal.signal(number, handler)
        signal.set_wakeup_fd(self._previous_wakeup)
        os.close(self._arrivals)
        os.close(self._wakeup)

    def start(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        output: IO[bytes] | None = None,
        executable: str | None = None,
    ) -> "subprocess.Popen[bytes]":
        """Starts the job. With `output`, the job prints there and has no input."""
        if early := [each for each in self._take_arrivals() if each not in self._ignored]:
            raise GpuleakError("Interrupted before the job started.", 128 + early[0])
        stdin = subprocess.DEVNULL if output else None
        try:
            # Launchers hand descriptors down to their ranks.
            Supervisor.latest_job = subprocess.Popen(
                command,
                executable=executable,
                env=environment,
                close_fds=False,
                stdin=stdin,
                stdout=output,
                stderr=output,
                preexec_fn=self._ignore_again if self._ignored else None,
            )
            return Supervisor.latest_job
        except OSError as error:
            if error.errno == errno.ENOEXEC and _is_text(command[0]):
                return self.start(
                    ["/bin/sh", "-c", 'exec "$0" "$@"', *command], environment, output
                )
            raise GpuleakError(
                f"{command[0]} cannot be started: {error.strerror}. "
                "Check that it, and any interpreter that it names, runs on this machine.",
                127 if error.errno == errno.ENOENT else 126,
            ) from None

    def _ignore_again(self) -> None:
        """Lets the job inherit what was ignored, as under nohup.

        This runs in the child. The job may set a handler of its own at once, so gpuleak must not
        ignore those signals even for a moment.
        """
        for number in self._ignored:
            signal.signal(number, signal.SIG_IGN)

    def wait(self, job: "subprocess.Popen[bytes]", limit_s: float | None = None) -> int:
        """Waits for the job, ending it after `limit_s`.

        Returns its exit status, or minus the signal that ended it.
        """
        deadline = time.monotonic() + (math.inf if limit_s is None else limit_s)
        while job.poll() is None:
            select.select([self._arrivals], [], [], min(max(deadline - time.monotonic(), 0), 1))
            if arrivals := self._take_arrivals():
                self._pass_on(arrivals, job)
            if os.getpid() == 1:
                _reap_orphans(job, self._signal_probe)
            if time.monotonic() >= deadline and job.poll() is None:
                self.timed_out = True
                _end_with_children(job)
        self.was_signalled |= bool(set(self._take_arrivals()) - set(self._ignored))
        return job.returncode

    @contextlib.contextmanager
    def finishing(self) -> Iterator[None]:
        """Lets Ctrl-C end a long step after the job. One that comes at once was for the job."""
        began = time.monotonic()

        def interrupt(*_: object) -> None:
            if time.monotonic() - began > _UNINTERRUPTED_S and signal.SIGINT not in self._ignored:
                self.was_signalled = True
                raise KeyboardInterrupt

        signal.signal(signal.SIGINT, interrupt)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, _note_arrival)

    def pause(self, seconds: float) -> bool:
        """Sleeps where there is no job to pass a signal to. Returns True, early, if one came."""
        select.select([self._arrivals], [], [], seconds)
        if os.getpid() == 1:
            _reap_orphans(self._signal_probe)
        return bool(set(self._take_arrivals()) - (set(self._ignored) - {signal.SIGINT}))

    def _take_arrivals(self) -> list[int]:
        with contextlib.suppress(BlockingIOError):
            arrivals = [each for each in os.read(self._arrivals, 4096) if each in PASSED_ON]
            self.was_told_to_end |= bool(_ENDING.intersection(arrivals) - set(self._ignored))
            return arrivals
        return []

    def _pass_on(self, arrivals: list[int], job: "subprocess.Popen[bytes]") -> None:
        self.was_signalled |= bool(set(arrivals) - set(self._ignored))
        self.on_signal()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._signal_probe.wait(_PROBE_WAIT_S)
        if self._signal_probe.returncode is not None and self._has_signal_probe:
            sent_to_group = -self._signal_probe.returncode
            self._stop_signal_probe()
            # Without one, the next signal is passed on whoever else got it.
            with ignoring(OSError, MemoryError):
                self._signal_probe, self._has_signal_probe = _start_signal_probe(), True
            # `timeout` signals its child and then the group, which is one request.
            arrivals = list(dict.fromkeys(arrivals + self._take_arrivals()))
            if job.poll() is None and os.getpgid(job.pid) == os.getpgrp():
                arrivals = [number for number in arrivals if number != sent_to_group]
        for number in arrivals:
            with ignoring(PermissionError):
                job.send_signal(number)

    def _stop_signal_probe(self) -> None:
        if self._has_signal_probe:
            self._signal_probe.kill()
            self._signal_probe.communicate()
        self._has_signal_probe = False


def _note_arrival(*_: object) -> None:
    """A handler with nothing to do: Python has written the signal's number to the wake-up pipe."""


def _reap_orphans(*own: "subprocess.Popen[bytes]") -> None:
    """Reaps whatever children have ended. A container's first process inherits all orphans."""
    with contextlib.suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            for child in own:
                if child.pid == ended[0]:
                    child.returncode = os.waitstatus_to_exitcode(ended[1])


def _end_with_children(job: "subprocess.Popen[bytes]") -> None:
    """Ends a job and all its descendants.

    A launcher gets the chance to end its ranks. What it leaves would spoil the next run.
    """
    members = {
        pid: stat.start_ticks for pid in procfs.family(job.pid) if (stat := procfs.read_stat(pid))
    }
    job.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        job.wait(_GRACE_S)
    for pid, start_ticks in members.items():
        if procfs.is_running(pid, start_ticks):
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
    job.wait()


def _start_signal_probe() -> "subprocess.Popen[bytes]":
    """Starts the process whose death shows that a signal went to the whole group.

    `cat` dies of any of the signals, and ends by itself if gpuleak is killed.
    """
    return subprocess.Popen(
        ["/bin/sh", "-c", "ulimit -c 0; exec cat"],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={"PATH": os.environ.get("PATH", "") + os.pathsep + os.defpath},
    )


def _is_text(path: str) -> bool:
    """Whether a file may be a script without a #! line. Shells run those, and so does gpuleak."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return b"\0" not in file.read(128)
    return True


@contextlib.contextmanager
def keeping_job_status(say: Callable[[str], None]) -> Iterator[None]:
    """If the block fails after it has started a job, gpuleak exits as that job does."""
    earlier = Supervisor.latest_job
    try:
        yield
    except Exception as error:
        if (job := Supervisor.latest_job) is None or job is earlier:
            raise
        # Without memory, even the message may fail.
        try:
            say(describe_failure(error))
        finally:
            exit_like_job(job.wait())


def exit_like_job(status: int) -> NoReturn:
    """Exits with the job's status.

    A job that died of a signal takes gpuleak with it, so that a shell loop stops as it would.
    """
    if status < 0:
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(OSError, AttributeError):
                stream.flush()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with contextlib.suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(shell_status(status))


def shell_status(status: int) -> int:
    """An exit status as a shell shows it: 128 plus the number, for a signal."""
    return status if status >= 0 else 128 - status
