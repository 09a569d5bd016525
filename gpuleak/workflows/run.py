"""Runs a job under the hook and the sampler, and writes its trace."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from gpuleak.capture.environment import job_environment, sampler_environment
from gpuleak.capture.folder import JournalFolder, Run
from gpuleak.capture.job import Supervisor
from gpuleak.capture.program import preload_obstacles, require_runnable
from gpuleak.capture.sampler_process import SamplerProcess
from gpuleak.capture.status import any_being_written
from gpuleak.errors import GpuleakError
from gpuleak.trace.model import Trace
from gpuleak.trace.writer import require_writable, write_trace

if TYPE_CHECKING:
    from gpuleak.workflows.reducer import Reducer

_STRAGGLER_WAIT_S = 2.0


@dataclass(frozen=True)
class Outcome:
    exit_status: int
    """Minus the signal's number if one ended the job."""
    trace: Trace | None
    """None if it could not be made."""


def run_job(
    command: Sequence[str],
    output: Path | None,
    *,
    simulate: bool = False,
    journal_parent: Path | None = None,
    say: Callable[[str], None] = lambda _: None,
) -> Outcome:
    """Raises GpuleakError only before the job starts. `say` gets lines for the user."""
    require_runnable(command[0])
    if output:
        require_writable(output)
    with Supervisor() as supervisor, ThreadPoolExecutor(1) as background:
        folder = JournalFolder.create(list(command), simulate, journal_parent)
        run = folder.read_run()
        with contextlib.ExitStack() as unless_started:
            unless_started.callback(folder.remove)
            environment = job_environment(folder, simulate)
            sampler = SamplerProcess(folder, sampler_environment(folder, simulate))
            unless_started.callback(sampler.stop)
            # A real context takes longer to make than the sampler to start; a simulated one not.
            sampler.wait_until_ready(30 if simulate else 0.15)
            say(f"recording{' on a simulated GPU' if simulate else ''} in {folder.root}")
            job = supervisor.start(command, environment)
            unless_started.pop_all()
        sampler.follow(job.pid)
        stop = threading.Event()
        following = background.submit(_follow, folder, run, stop)
        with _signpost(output, folder):
            try:
                exit_status = supervisor.wait(job)
                run = msgspec.structs.replace(run, exit_status=exit_status)
                with contextlib.suppress(OSError):
                    folder.write_run(run)
                _wait_for_stragglers(folder)
            finally:
                sampler.stop()
                stop.set()
            try:
                trace = following.result().finish(run, preload_obstacles(command))
                save_trace(trace, output, say)
            # Whatever went wrong here, the job's status must still reach the caller.
            except Exception as error:
                say(f"no trace was written: {error} Try `gpuleak recover {folder.root}`.")
                return Outcome(exit_status, None)
        folder.remove()
    return Outcome(exit_status, trace)


def _follow(folder: JournalFolder, run: Run, stop: threading.Event) -> "Reducer":
    # Imported here so that the job need not wait for numpy.
    from gpuleak.workflows.reducer import Reducer

    reducer = Reducer.start(folder, run)
    reducer.follow(stop)
    return reducer


def _wait_for_stragglers(folder: JournalFolder) -> None:
    """A launcher that aborts may return before the ranks that it killed have gone."""
    deadline = time.monotonic() + _STRAGGLER_WAIT_S
    while any_being_written(folder.processes) and time.monotonic() < deadline:
        time.sleep(0.02)


def save_trace(trace: Trace, output: Path | None, say: Callable[[str], None]) -> None:
    if output is None:
        return
    try:
        earlier = write_trace(trace, output)
    except OSError as error:
        raise GpuleakError(f"Cannot write {output}: {error.strerror}.") from None
    say(f"wrote {output}" + (f" (the earlier one is now {earlier})" if earlier else ""))


def signpost_path(output: Path) -> Path:
    return output.with_name(f"{output.name}.journals")


@contextlib.contextmanager
def _signpost(output: Path | None, folder: JournalFolder) -> Iterator[None]:
    """A link beside the output, which shows the way to the journals if gpuleak is killed."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            if output and not output.is_char_device():
                signpost_path(output).symlink_to(folder.root)
                stack.callback(_remove_quietly, signpost_path(output))
        yield


def _remove_quietly(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.unlink()
