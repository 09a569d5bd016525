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

from gpuleak.launch.environment import job_environment, sampler_environment
from gpuleak.launch.job import Supervisor
from gpuleak.launch.job_ticket import JobTicket
from gpuleak.launch.program import preload_obstacles, require_runnable
from gpuleak.launch.ray_job import driver_variables, require_driver
from gpuleak.launch.survivors import has_survivors, wait_for_survivors
from gpuleak.sampler.process import SamplerProcess
from gpuleak.system.files import is_stream
from gpuleak.system.journal_folder import JournalFolder
from gpuleak.system.journal_status import wait_for_writers
from gpuleak.system.log import describe_failure, ignoring
from gpuleak.system.vendors import Simulation
from gpuleak.trace.model import Trace
from gpuleak.trace.sources import with_source_lines
from gpuleak.trace.writer import require_writable
from gpuleak.workflows.cluster.parts import OuterPartWriter, Parts
from gpuleak.workflows.journal_link import journal_link
from gpuleak.workflows.metrics_file import MetricsFile, require_metrics_file
from gpuleak.workflows.progress import progress
from gpuleak.workflows.ray.job import RayJob
from gpuleak.workflows.reducing.background import reducing
from gpuleak.workflows.saving import save_trace


@dataclass(frozen=True)
class Outcome:
    """How a traced job ended."""

    exit_status: int
    """The job's exit status, or minus the signal that ended it."""
    trace: Trace | None
    """Its trace, or None if that could not be made."""
    seconds: float = 0
    timed_out: bool = False
    was_interrupted: bool = False
    has_survivors: bool = False
    """No process made a GPU call, and some that still run may yet."""


@contextlib.contextmanager
def captured_job(
    supervisor: Supervisor,
    folder: JournalFolder,
    command: Sequence[str],
    variables: Mapping[str, str],
    job_output: IO[bytes] | None = None,
    ticket: JobTicket | None = None,
    sampler: SamplerProcess | None = None,
    ray: RayJob | None = None,
) -> "Iterator[subprocess.Popen[bytes]]":
    """Starts a job with the hook in it and the sampler beside it, which may be waiting already."""
    simulated = folder.read_run().simulation
    with contextlib.ExitStack() as stack, contextlib.ExitStack() as unless_started:
        unless_started.callback(folder.remove)
        environment = job_environment(folder, simulated, command, ticket) | dict(variables)
        if ray and ticket:
            environment |= driver_variables(ticket, environment)
            unless_started.callback(ray.remove_files)
            ray.invite()
        sampler = sampler or SamplerProcess(None, sampler_environment(folder, simulated))
        stack.enter_context(sampler).serve(folder)
        # NVML cannot start while a context is being made, so with less of a lead the first reading
        # comes after the work has begun. A simulated context takes no time at all.
        sampler.wait_until_ready(30 if simulated else 0.15)
        if ray:
            stack.enter_context(ray.following(sampler))
        job = supervisor.start(command, environment, job_output)
        unless_started.pop_all()
        sampler.follow(job.pid)
        yield job
        wait_for_writers(folder.processes)


def _with_parts(own: Trace, parts: Parts, waits: bool) -> tuple[Trace, list[Path]]:
    # Not before the job, which would wait for what this imports.
    from gpuleak.workflows.cluster.merge import with_parts

    return with_parts(own, parts, waits)


def run_job(
    command: Sequence[str],
    output: Path | None,
    *,
    simulate: Simulation = False,
    journal_parent: Path | None = None,
    say: Callable[[str], None] = lambda _: None,
    with_source: bool = False,
    variables: Mapping[str, str] | None = None,
    limit_s: float | None = None,
    job_output: IO[bytes] | None = None,
    sampler: SamplerProcess | None = None,
    reclaim_from: Sequence[str] | None = None,
    metrics: Path | None = None,
    wait_s: float = 0,
    on_ray: bool = False,
) -> Outcome:
    """Runs and traces a job, and saves the trace if there is an `output`.

    Raises GpuleakError only before the job starts. `say` gets lines for the user. Unless
    `reclaim_from` is None, the transports' stale mappings and those holders' are closed. Processes
    that outlive the command are waited for during `wait_s`.
    """
    require_runnable(command[0])
    if output:
        require_writable(output)
    if metrics:
        require_metrics_file(metrics, output)
    if on_ray:
        require_driver(command)
    with Supervisor() as supervisor, contextlib.ExitStack() as stack:
        folder = JournalFolder.create(list(command), simulate, journal_parent, False, reclaim_from)
        run = folder.read_run()
        doing = "recording" if reclaim_from is None else "reclaiming, and recording"
        say(f"{doing}{' on a simulated GPU' if simulate else ''} in {folder.root}")
        parts = Parts.beside(output, folder.job)
        parent = journal_parent and journal_parent.absolute()
        ticket = JobTicket(folder.job, parts.folder, simulate, parent, with_source, wait_s=wait_s)
        ticket = ticket.reclaiming(reclaim_from)
        writer = OuterPartWriter(parts, folder.job) if output and not is_stream(output) else None
        if writer:
            supervisor.on_signal = writer.write_soon
        ray = RayJob(folder, parts, say) if on_ray else None
        metrics_file = MetricsFile(metrics, say)
        job, trace, seconds = None, None, 0.0
        try:
            with captured_job(
                supervisor, folder, command, variables or {}, job_output, ticket, sampler, ray
            ) as job:
                began = time.monotonic()
                reduced = stack.enter_context(reducing(folder, run, say, writer))
                stack.enter_context(journal_link(output, folder))
                with metrics_file.following(folder, lambda own: _with_parts(own, parts, False)[0]):
                    run = replace(run, exit_status=supervisor.wait(job, limit_s))
                    seconds = time.monotonic() - began
                    with ignoring(OSError):
                        folder.write_run(run)
                    if wait_s:
                        elsewhere = ray.has_workers if ray else None
                        wait_for_survivors(supervisor, folder, wait_s, say, elsewhere)
            with supervisor.finishing():
                with progress("making the trace", say):
                    finished = reduced().finish(run, preload_obstacles(command))
                    finished = with_source_lines(finished) if with_source else finished
                    finished, taken = _with_parts(finished, parts, waits=True)
                    finished = ray.completed(finished) if ray else finished
                save_trace(finished, output, say)
                metrics_file.finish(finished)
            trace = finished
            if ray:
                ray.remove_files()
            parts.remove([*taken, parts.outer_file])
            folder.remove()
        # Whatever went wrong once the job had started, its status must still reach the caller.
        except (Exception, KeyboardInterrupt) as error:
            if job is None:
                raise
            command_line = shlex.join(["gpuleak", "recover", str(folder.root)])
            say(f"no trace was written: {describe_failure(error)} Try `{command_line}`.")
            supervisor.wait(job, limit_s)
    saw_none = trace is not None and not any(node.processes for node in trace.nodes)
    return Outcome(
        job.returncode,
        trace,
        seconds,
        supervisor.timed_out,
        supervisor.was_signalled,
        saw_none and has_survivors(folder),
    )
