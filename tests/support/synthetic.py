"""Writes journals as the hook would, for histories that would take too long to run."""

import random
import re
import struct
from collections import deque
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from gpuleak.journal.segments import RECORD
from gpuleak.system.journal_folder import JournalFolder
from gpuleak.workflows.reducing.reducer import Reducer

HOOK = Path(__file__).parents[2] / "gpuleak/native/hook"
TABLE = "".join(each.read_text() for each in sorted(HOOK.glob("*/rows.def")))
ROWS = re.findall(r"^(?:CALL|UNEXPORTED)\((\w+), +(\w+), (\w+), (\w+)", TABLE, re.M)
NUMBERS = {row[0]: number for number, row in enumerate(ROWS, 1)}
MIB, GIB = 1 << 20, 1 << 30
SEGMENT_RECORDS = 1 << 16


class Job:
    def __init__(self, parent, counts_work=False):
        """Without `counts_work`, its journals are like those of release 0.2.1."""
        self.counts_work = counts_work
        self.folder = JournalFolder.create(["synthetic"], True, parent)
        self.run = replace(self.folder.read_run(), pid_namespace=1)
        self.now_ns = self.run.start_ns
        self.processes = []

    def start(self, rank=None, size=None, gpu=0):
        self.processes.append(Process(self, 1000 + len(self.processes), rank, size, gpu))
        return self.processes[-1]

    def wait(self, seconds):
        self.now_ns += round(seconds * 1e9)

    def write(self):
        for process in self.processes:
            process.write()

    def trace(self):
        self.write()
        return Reducer.start(self.folder, self.run).finish(self.run)


class Process:
    def __init__(self, job, pid, rank, size, gpu):
        self._job, self.pid, self.launch_count = job, pid, 0
        self._start_ns, self._exit_ns = job.now_ns, 0
        self.folder = job.folder.processes / f"1-{pid}-1-0"
        self.folder.mkdir()
        self._lines = ["program\t/app", f"device\t0\t{gpu:032}"]
        self._lines += ["counts-work"] * job.counts_work
        self._lines += ["\t".join(("call", str(NUMBERS[row[0]]), *row)) for row in ROWS]
        self._lines += [] if rank is None else [f"setting\tPMI_RANK={rank}"]
        self._lines += [] if size is None else [f"setting\tPMI_SIZE={size}"]
        self._pending = np.zeros(0, RECORD)
        self._stacks, self._records, self._segment_count = {}, [], 0

    def define(self, *lines):
        self._lines += lines

    def stack(self, functions):
        """Of Python frames, which need no binary to be named: "inner<outer"."""
        if functions not in self._stacks:
            number = self._stacks[functions] = len(self._stacks) + 1
            frames = dict(enumerate(functions.split("<"), 100 * number))
            self._lines += (f"python\t{at}\t{name}\t/app.py\t1" for at, name in frames.items())
            self._lines.append(f"stack\t{number}" + "".join(f"\t{at}\t0" for at in frames))
        return self._stacks[functions]

    def call(
        self, name, handle=0, size=0, related=0, context=1, result=0, flags=0, at=None, took_s=1e-5
    ):
        enter_ns = self._job.now_ns + 1000
        self._job.now_ns = enter_ns + round(took_s * 1e9)
        head = (NUMBERS[name], 0, flags, result, self.stack(at or name), self.launch_count % 2**32)
        self._records.append((*head, enter_ns, self._job.now_ns, handle, size, related, context))

    def mark(self):
        if (definition := "mark\t0\tstep") not in self._lines:
            self._lines.append(definition)
        self.call("gpuleak_mark")

    def exit(self):
        self._job.wait(0.001)
        self._exit_ns = self._job.now_ns

    def add_records(self, records):
        """After the calls so far. Whole segments go to disk at once."""
        parts = (self._pending, np.array(self._records, RECORD), records)
        self._pending = np.concatenate([each.view(np.uint8) for each in parts]).view(RECORD)
        self._records = []
        while len(self._pending) >= SEGMENT_RECORDS:
            self._write_segment()

    def _write_segment(self):
        self._segment_count += 1
        self._pending[:SEGMENT_RECORDS].tofile(self.folder / f"{self._segment_count:08}.calls")
        self._pending = self._pending[SEGMENT_RECORDS:]

    def write(self):
        self.add_records(np.zeros(0, RECORD))
        if len(self._pending):
            self._write_segment()
        (self.folder / "definitions").write_text("".join(f"{line}\n" for line in self._lines))
        times = (self._start_ns, self._exit_ns, 0)
        status = struct.pack("<8s9Q", b"gpuleak1", 0, *times, 0, 0, 1, 0, self.launch_count)
        (self.folder / "status").write_bytes(status)


def ring_trace(folder, seed, rounds, evict, ranks=2, is_marked=False):
    """`evict(cache, generator)` returns the mappings to close after each open."""
    generator, job = random.Random(seed), Job(folder)
    processes = [job.start(rank) for rank in range(ranks)]
    caches = [deque() for _ in processes]
    for process in processes:
        process.call("MPI_Init")
    for number in range(rounds):
        for rank, owner in enumerate(processes):
            peer, size, key = (
                (rank + 1) % ranks,
                generator.randint(1, 128) * MIB,
                number * ranks + rank + 1,
            )
            owner.call("cuMemAlloc_v2", GIB, size)
            owner.call("cuIpcGetMemHandle", GIB, related=key)
            processes[peer].call("cuIpcOpenMemHandle_v2", (key + 1) * GIB, size, key)
            caches[peer].append(((key + 1) * GIB, size))
            for address, _ in evict(caches[peer], generator):
                processes[peer].call("cuIpcCloseMemHandle", address)
            owner.call("cuMemFree_v2", GIB)
        job.wait(generator.uniform(0.01, 0.03))
        for process in processes if is_marked else ():
            process.mark()
    for process, cache in zip(processes, caches, strict=True):
        process.call("MPI_Finalize")
        for address, _ in cache:
            process.call("cuIpcCloseMemHandle", address)
        process.exit()
    return job.trace()


def sometimes(chance):
    return lambda cache, generator: [cache.pop()] if generator.random() < chance else []


def by_chance(entries):
    """A cache that wanders around this many."""

    def evict(cache, generator):
        evicted = [each for each in cache if generator.random() < 1 / entries]
        for each in evicted:
            cache.remove(each)
        return evicted

    return evict
