"""Samples and reduces for all of a job's ranks on one node, and lives no longer than they do."""

import os
import signal
import sys
import time
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from gpuleak.launch import rendezvous
from gpuleak.launch.environment import sampler_environment
from gpuleak.launch.job import PASSED_ON
from gpuleak.launch.job_ticket import JobTicket
from gpuleak.launch.program import preload_obstacles
from gpuleak.sampler.process import SamplerProcess
from gpuleak.system.journal_folder import JournalFolder
from gpuleak.system.journal_status import wait_for_writers
from gpuleak.system.log import describe_failure, join_log
from gpuleak.trace.model import Trace
from gpuleak.trace.sources import with_source_lines
from gpuleak.trace.writer import encode_trace
from gpuleak.workflows.cluster.merge import merge_if_last
from gpuleak.workflows.cluster.named_members import with_member_name
from gpuleak.workflows.cluster.parts import Parts, PartWriter
from gpuleak.workflows.metrics_file import MetricsFile
from gpuleak.workflows.ray.folder import RayFolder
from gpuleak.workflows.ray.workers import NodeWorkers, is_worker
from gpuleak.workflows.reducing.background import reducing

_POLL_S, _RAY_POLL_S = 0.03, 0.25


class _Agent:
    """Records a node while its ranks run, and then writes its part. The last one merges."""

    def __init__(self, folder: JournalFolder, ticket: JobTicket) -> None:
        self._folder, self._ticket = folder, ticket
        self._run = folder.read_run()
        self._parts = Parts(ticket.parts)
        self._writer = PartWriter(self._parts, self._as_part)
        self._members: list[rendezvous.Member] = []
        self._ray_workers = NodeWorkers(folder, RayFolder(ticket.parts))

    def serve(self) -> None:
        # A scheduler's warning may be followed by SIGKILL, and by the wiping of this folder.
        for number in PASSED_ON:
            signal.signal(number, lambda *_: self._writer.write_soon())
        signal.pthread_sigmask(signal.SIG_UNBLOCK, PASSED_ON)
        sampler = SamplerProcess(
            self._folder, sampler_environment(self._folder, self._run.simulation)
        )
        self._members = rendezvous.read_members(self._folder)
        say = partial(rendezvous.leave_message, self._folder)
        metrics = MetricsFile(self._ticket.metrics, say, is_one_node=True)
        with reducing(self._folder, self._run, say, self._writer) as reduced:
            with sampler, metrics.following(self._folder):
                self._follow_members(sampler)
                wait_for_writers(self._folder.processes)
            # A rank that could not say how it ended was killed.
            ranks = [each for each in self._members if not is_worker(each.name)]
            statuses = [-9 if each.exit_status is None else each.exit_status for each in ranks]
            run = replace(self._run, exit_status=next(filter(None, statuses), 0))
            trace = reduced().finish(run, preload_obstacles(run.command))
        part = self._writer.finish(with_source_lines(trace) if self._ticket.with_source else trace)
        metrics.finish(trace)
        output = self._ticket.output
        if output and (merged := merge_if_last(self._parts, part, output, say)):
            rendezvous.leave_trace(self._folder, encode_trace(merged))

    def _follow_members(self, sampler: SamplerProcess) -> None:
        followed: set[int] = set()
        is_over = False
        while not is_over:
            time.sleep(_RAY_POLL_S if self._ray_workers.names else _POLL_S)
            try:
                is_over = rendezvous.close_if_empty(self._folder, self._ray_workers.need_agent)
                self._members = rendezvous.read_members(self._folder)
            except OSError:
                # The folder is gone, which the trace will say.
                return
            for pid in {each.pid for each in self._members} - followed:
                sampler.follow(pid)
                followed.add(pid)

    def _as_part(self, trace: Trace) -> Trace:
        names = sorted({each.name for each in self._members if each.name})
        return replace(
            trace,
            job=self._ticket.job,
            member_count=self._ticket.member_count,
            has_named_members=self._ticket.has_named_members,
            nodes=[with_member_name(replace(trace.nodes[0], members=names))],
        )


def main() -> None:
    """Runs the agent. Its arguments are the journal folder and the encoded ticket."""
    folder = JournalFolder(Path(sys.argv[1]))
    join_log()
    try:
        _Agent(folder, JobTicket.decode(sys.argv[2])).serve()
        folder.remove()
    except Exception as error:
        rendezvous.leave_message(
            folder, rendezvous.unfinished_node_message(folder, describe_failure(error))
        )
    os._exit(0)
