"""Runs a job under the hook and the sampler, and writes its trace."""

import contextlib
import shlex
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from msgspec.structs import replace

from gpuleak.capture.environment import is_under_scheduler, job_environment, sampler_environment
from gpuleak.capture.folder import JournalFolder
from gpuleak.capture.job import Supervisor
from gpuleak.capture.job_ticket import JobTicket
from gpuleak.capture.program import preload_obstacles, require_runnable
from gpuleak.capture.sampler_process import SamplerProcess
from gpuleak.capture.status import wait_for_writers
from gpuleak.trace.model import Trace
from gpuleak.trace.sources import with_source_lines
from gpuleak.trace.writer import require_writable
from gpuleak.workflows.background import reducing
from gpuleak.workflows.parts import Parts, PartWriter, interval_s
from gpuleak.workflows.progress import progress
from gpuleak.workflows.saving import save_trace
from gpuleak.workflows.signposts import signpost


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
    ticket: JobTicket | None = None,
    sampler: SamplerProcess | None = None,
) -> "Iterator[subprocess.Popen[bytes]]":
    """Starts a job with the hook in it and the sampler beside it, which may be waiting already."""
    simulated = folder.read_run().simulated
    with contextlib.ExitStack() as stack, contextlib.ExitStack() as unless_started:
        unless_started.callback(folder.remove)
        environment = job_environment(folder, simulated, command, ticket) | dict(variables)
        sampler = sampler or SamplerProcess(None, sampler_environment(folder, simulated))
        stack.enter_context(sampler).serve(folder)
        # NVML cannot start while a context is being made, so with less of a lead the first reading
        # comes after the work has begun. A simulated context takes no time at all.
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
    sampler: SamplerProcess | None = None,
) -> Outcome:
    """Raises GpuleakError only before the job starts. `say` gets lines for the user."""
    require_runnable(command[0])
    if output:
        require_writable(output)
    with Supervisor() as supervisor, contextlib.ExitStack() as stack:
        folder = JournalFolder.create(list(command), simulate, journal_parent)
        run = folder.read_run()
        say(f"recording{' on a simulated GPU' if simulate else ''} in {folder.root}")
        parts = Parts.beside(output, folder.job)
        parent = str(journal_parent.absolute()) if journal_parent else None
        ticket = JobTicket(folder.job, str(parts.folder), simulate, parent, with_source)
        writer = _own_part_writer(parts, folder.job, supervisor) if output else None
        with captured_job(
            supervisor, folder, command, variables or {}, job_output, ticket, sampler
        ) as job:
            began = time.monotonic()
            reduced = stack.enter_context(reducing(folder, run, writer))
            stack.enter_context(signpost(output, folder))
            exit_status = supervisor.wait(job, limit_s)
            seconds = time.monotonic() - began
            run = replace(run, exit_status=exit_status)
            with contextlib.suppress(OSError):
                folder.write_run(run)
        trace = None
        try:
            # Not before the job, which would wait for the symbol reader that this imports.
            from gpuleak.workflows.merge import with_parts

            with progress("making the trace", say):
                finished = reduced().finish(run, preload_obstacles(command))
                finished = with_source_lines(finished) if with_source else finished
                if writer and writer.running_file.exists():
                    writer.finish(finished)
                finished, taken = with_parts(finished, parts, waits=True)
            save_trace(finished, output, say)
            parts.remove(taken)
            trace = finished
            folder.remove()
        # Whatever went wrong here, the job's status must still reach the caller.
        except Exception as error:
            command_line = shlex.join(["gpuleak", "recover", str(folder.root)])
            say(f"no trace was written: {error} Try `{command_line}`.")
    return Outcome(exit_status, trace, seconds, supervisor.timed_out, supervisor.was_signalled)


def _own_part_writer(parts: Parts, job: str, supervisor: Supervisor) -> PartWriter:
    """This node's storage is wiped too, if a scheduler kills gpuleak."""
    began = time.monotonic()

    def is_wanted() -> bool:
        is_at_risk = supervisor.was_signalled or time.monotonic() - began > interval_s() / 2
        return is_at_risk and (is_under_scheduler() or parts.folder.exists())

    writer = PartWriter(parts, lambda trace: replace(trace, job=job), is_wanted)
    supervisor.on_signal = writer.hurry
    return writer
