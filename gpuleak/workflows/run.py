"""Runs a job under the hook and the sampler, and writes its trace."""

import contextlib
import shlex
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING

import msgspec

from gpuleak.capture.environment import job_environment, sampler_environment
from gpuleak.capture.folder import JournalFolder, Run
from gpuleak.capture.job import Supervisor
from gpuleak.capture.program import preload_obstacles, require_runnable
from gpuleak.capture.sampler_process import SamplerProcess
from gpuleak.capture.status import wait_for_writers
from gpuleak.errors import GpuleakError
from gpuleak.trace.model import Trace
from gpuleak.trace.sources import with_source_lines
from gpuleak.trace.writer import require_writable, write_trace
from gpuleak.workflows.live import signpost
from gpuleak.workflows.progress import progress

if TYPE_CHECKING:
    from gpuleak.workflows.reducer import Reducer


@dataclass(frozen=True)
class Outcome:
    exit_status: int
    """Minus the signal's number if one ended the job."""
    trace: Trace | None
    """None if it could not be made."""
    seconds: float = 0
    timed_out: bool = False
    was_interrupted: bool = False


@contextlib.contextmanager
def captured_job(
    supervisor: Supervisor,
    folder: JournalFolder,
    command: Sequence[str],
    variables: Mapping[str, str],
    job_output: IO[bytes] | None = None,
) -> "Iterator[subprocess.Popen[bytes]]":
    """Starts a job with the hook in it and the sampler beside it."""
    simulated = folder.read_run().simulated
    with contextlib.ExitStack() as stack, contextlib.ExitStack() as unless_started:
        unless_started.callback(folder.remove)
        environment = job_environment(folder, simulated) | dict(variables)
        sampler = SamplerProcess(folder, sampler_environment(folder, simulated))
        stack.callback(sampler.close)
        # A real context takes longer to make than the sampler to start; a simulated one not.
        sampler.wait_until_ready(30 if simulated else 0.15)
        job = supervisor.start(command, environment, job_output)
        unless_started.pop_all()
        sampler.follow(job.pid)
        yield job
        wait_for_writers(folder.processes)


def run_job(
    command: Sequence[str],
    output: Path | None,
    *,
    simulate: bool = False,
    journal_parent: Path | None = None,
    say: Callable[[str], None] = lambda _: None,
    with_source: bool = False,
    variables: Mapping[str, str] | None = None,
    limit_s: float | None = None,
    job_output: IO[bytes] | None = None,
) -> Outcome:
    """Raises GpuleakError only before the job starts. `say` gets lines for the user."""
    require_runnable(command[0])
    if output:
        require_writable(output)
    with Supervisor() as supervisor, contextlib.ExitStack() as stack:
        folder = JournalFolder.create(list(command), simulate, journal_parent)
        run = folder.read_run()
        say(f"recording{' on a simulated GPU' if simulate else ''} in {folder.root}")
        with captured_job(supervisor, folder, command, variables or {}, job_output) as job:
            began = time.monotonic()
            reduced = stack.enter_context(reducing(folder, run))
            stack.enter_context(signpost(output, folder))
            exit_status = supervisor.wait(job, limit_s)
            seconds = time.monotonic() - began
            run = msgspec.structs.replace(run, exit_status=exit_status)
            with contextlib.suppress(OSError):
                folder.write_run(run)
        trace = None
        try:
            with progress("making the trace", say):
                finished = reduced().finish(run, preload_obstacles(command))
            finished = with_source_lines(finished) if with_source else finished
            save_trace(finished, output, say)
            trace = finished
            folder.remove()
        # Whatever went wrong here, the job's status must still reach the caller.
        except Exception as error:
            command_line = shlex.join(["gpuleak", "recover", str(folder.root)])
            say(f"no trace was written: {error} Try `{command_line}`.")
    return Outcome(exit_status, trace, seconds, supervisor.timed_out, supervisor.was_signalled)


@contextlib.contextmanager
def reducing(folder: JournalFolder, run: Run) -> "Iterator[Callable[[], Reducer]]":
    """Reduces in the background. What it yields stops that, and returns the reducer."""
    stop = threading.Event()

    def follow() -> "Reducer":
        # Imported here so that the job need not wait for numpy.
        from gpuleak.workflows.reducer import Reducer

        reducer = Reducer.start(folder, run)
        reducer.follow(stop)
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


def save_trace(trace: Trace, output: Path | None, say: Callable[[str], None]) -> None:
    if output is None:
        return
    try:
        earlier = write_trace(trace, output)
    except OSError as error:
        raise GpuleakError(f"Cannot write {output}: {error.strerror}.") from None
    say(f"wrote {output}" + (f" (the earlier one is now {earlier})" if earlier else ""))
