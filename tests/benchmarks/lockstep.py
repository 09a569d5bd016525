"""Times two copies of a job that are alive together and take turns of a few rounds.

A shared machine's speed drifts by more between two runs than tracing costs. Here the drift hits
both copies alike. gpuleak's own processes are stopped during the bare copy's turns, so that all
they do counts against the traced one.

Each process of a job connects to $LOCKSTEP_SOCKET. It sends when its last turn began and ended,
and is told how many rounds the next one has.
"""

import contextlib
import os
import signal
import socket
import statistics
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from benchmarks.measuring import TRACED, heading, processor_seconds, row, spread
from support.commands import report_of, samplers_among, wait_for

from gpuleak.system import procfs
from gpuleak.system.installation import hook_path

_SPAN, _ROUNDS = struct.Struct("qq"), struct.Struct("q")
_PATIENCE_S = 120
JOB_CORES = 4
"""A job stays on the first ones."""

# The sampler works harder if strangers are on the GPU. It takes this pid for one of the job's.
_LEAVE_A_JOURNAL = """
import ctypes, os, sys
ctypes.CDLL(None).gpuleak_record_mark(b"bare")
del os.environ["LD_PRELOAD"]
os.execvp(sys.argv[1], sys.argv[1:])
"""


class Job(NamedTuple):
    command: Callable[[list, int], list]
    """Given what goes before the program, and the number of rounds."""
    environment: Mapping[str, str]
    processes: int
    turns: int
    rounds_a_turn: int


class Copy:
    def __init__(self, job, launcher=(), wrapper=(), environment=(), may_fail=False):
        self._job, self._peers, self._may_fail, self.turns_ns = job, [], may_fail, []
        self._folder = Path(tempfile.mkdtemp(dir=".")).absolute()
        self._door = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._door.bind(path := str(self._folder / "socket"))
        self._door.listen()
        self._door.settimeout(_PATIENCE_S)
        command = [*launcher, *job.command(list(wrapper), job.turns * job.rounds_a_turn + 1)]
        with open(self._folder / "output", "w") as output:
            self.process = subprocess.Popen(
                list(map(str, command)),
                env={**job.environment, **dict(environment), "LOCKSTEP_SOCKET": path},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        for each in (self._door, *self._peers):
            each.close()
        if (self.process.wait() and not self._may_fail) or failure:
            output = (self._folder / "output").read_text(errors="replace")
            raise SystemExit(f"{self.process.args} did not finish its turns:\n{output}")

    def wait_until_ready(self):
        self._peers = [self._door.accept()[0] for _ in range(self._job.processes)]
        self._wait_for_turns_end()

    def _wait_for_turns_end(self):
        begins, ends = zip(*(_SPAN.unpack(peer.recv(64)) for peer in self._peers), strict=True)
        return max(ends) - min(begins)

    def take_turn(self):
        for peer in self._peers:
            peer.send(_ROUNDS.pack(self._job.rounds_a_turn))
        self.turns_ns.append(self._wait_for_turns_end())


def _signal_all(pids, number):
    for pid in pids:
        os.kill(pid, number)


def _keep_off_the_jobs_cores(pid):
    """Woken while the job's cores are idle between turns, it would settle on one of them."""
    cores = sorted(os.sched_getaffinity(0))
    for thread in os.listdir(f"/proc/{pid}/task"):
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread), cores[JOB_CORES:] or cores)


def _with_reducers(pids):
    """A busy reducer moves to a process of its own."""
    children = (each for pid in pids for each in procfs.family(pid))
    named = (
        e for e in children if procfs.read_text(f"/proc/{e}/comm").strip() == "gpuleak-reducer"
    )
    return {*pids, *named}


def _conduct(job, bare, other, helping=(), idle=()):
    """The seconds that a round takes in each copy."""
    try:
        _signal_all(idle, signal.SIGSTOP)
        for turn in range(job.turns):
            if turn % 20 == 0:
                helping = _with_reducers(helping)
            _signal_all(helping, signal.SIGSTOP)
            bare.take_turn()
            _signal_all(helping, signal.SIGCONT)
            other.take_turn()
    finally:
        _signal_all([*helping, *idle], signal.SIGCONT)
    return [statistics.mean(each.turns_ns) / 1e9 / job.rounds_a_turn for each in (bare, other)]


def beside_peer(job, environment=(), **options):
    with Copy(job, environment=environment, **options) as other, Copy(job) as bare:
        other.wait_until_ready()
        bare.wait_until_ready()
        return _conduct(job, bare, other)


def _parts_beside(traced):
    (sampler,) = samplers_among(procfs.family(traced.process.pid))
    parts = {"reducer": traced.process.pid, "sampler": sampler}
    for pid in parts.values():
        _keep_off_the_jobs_cores(pid)
    return parts


def _complete_report():
    report = report_of("trace.json")
    assert report["call_count"] and not report["gaps"], report["gaps"]
    return report


def is_on(number):
    """For one of each pair, in an order that no drift or rhythm follows: off, on, on, off, on..."""
    return number.bit_count() % 2


def beside_itself(job, wrapper, turns_a_stretch):
    """The ns of each turn of one traced copy, the processor's ns in gpuleak, and the report.

    Two copies differ by a few percent for all their lives, and one copy does not. gpuleak's own
    processes run only in the stretches for which `is_on` holds.
    """
    Path("trace.json").unlink(missing_ok=True)
    with Copy(job, TRACED, wrapper) as copy:
        copy.wait_until_ready()
        helping = _parts_beside(copy).values()
        before_s = sum(map(processor_seconds, _with_reducers(helping)))
        try:
            for stretch in range(job.turns // turns_a_stretch):
                helping = _with_reducers(helping)
                _signal_all(helping, signal.SIGCONT if is_on(stretch) else signal.SIGSTOP)
                for _ in range(turns_a_stretch):
                    copy.take_turn()
            used_ns = 1e9 * (sum(map(processor_seconds, helping)) - before_s)
        finally:
            _signal_all(helping, signal.SIGCONT)
    return copy.turns_ns, used_ns, _complete_report()


def beside_gpuleak(job, without=(), options=()):
    Path("trace.json").unlink(missing_ok=True)
    parent = Path(tempfile.mkdtemp(dir=".")).absolute()
    with contextlib.ExitStack() as copies:
        other = copies.enter_context(
            Copy(job, [*TRACED[:-1], *options, "--journal-dir", parent, "--"])
        )
        (journals,) = wait_for(lambda: list(parent.glob("*/processes")))
        wrapper = ["env", f"LD_PRELOAD={hook_path()}", f"GPULEAK_JOURNALS={journals}"]
        wrapper += [sys.executable, "-S", "-c", _LEAVE_A_JOURNAL]
        bare = copies.enter_context(Copy(job, wrapper=wrapper))
        other.wait_until_ready()
        bare.wait_until_ready()
        parts = _parts_beside(other)
        idle = [parts.pop(name) for name in without]
        seconds = _conduct(job, bare, other, parts.values(), idle)
    _complete_report()
    return seconds


def print_change(job, tool, pairs):
    changes = [100 * (other / bare - 1) for bare, other in pairs]
    mean = f"{statistics.mean(changes):.1f}"
    if len(changes) > 1:
        mean += f" ± {statistics.stdev(changes) / len(changes) ** 0.5:.1f}"
    bare_ms = spread([1000 * bare for bare, _ in pairs], 2)
    row(job, tool, len(pairs), bare_ms, spread(changes, 1, " to "), mean)


def print_changes(figures):
    heading("Job", "Under", "Pairs", "Bare, ms a round", "Slower, %", "Mean and its standard error")
    for (job, tool), pairs in figures.items():
        print_change(job, tool, pairs)
