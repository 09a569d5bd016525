"""Plays a job into journals as the hook and the sampler would write them, in no time."""

import heapq
import tempfile
from pathlib import Path

from gpuleak.sampler.node_log import Finished, Gpu, Inventory, Launches, NodeLogWriter, Reading
from support.histories import UUID
from support.synthetic import GIB, MIB, Job

_READING_NS = 10_000_000
_SMALLEST_STEP_NS = 1_000_000


class _Player:
    def __init__(self, form, parent):
        self.job, self._form = Job(parent, counts_work=True), form
        self._log = NodeLogWriter(self.job.folder.node_log)
        self._log.write(Inventory("0", [Gpu(UUID, "Generated", 4096 * GIB)]))
        self._charges, self._next_reading_ns = {}, 0

    def start(self, rank):
        process = self.job.start(rank)
        process.call("cuDevicePrimaryCtxRetain", 1)
        self._charges[process.pid] = 512 * MIB
        return process

    def read_if_due(self):
        job = self.job
        if job.now_ns >= self._next_reading_ns:
            used = sum(self._charges.values())
            self._log.write(
                Reading(UUID, job.now_ns + 1, job.now_ns + 2, used, self._charges, True)
            )
            counts = {each.folder.name: each.launch_count for each in job.processes}
            self._log.write(Launches(job.now_ns + 3, counts))
            self._next_reading_ns = job.now_ns + _READING_NS

    def play(self, rank, owner, holder, steps):
        """Yields how long it wants to wait."""
        sizes = {}
        yield 30_000_000
        for verb, *figures in steps:
            if verb == "work":
                count, milliseconds, _ = figures
                owner.launch_count += count
                yield milliseconds * _SMALLEST_STEP_NS
                continue
            slot, path, megabytes = figures
            address, at = slot * 4 * GIB, f"allocate<path_{path}<main"
            size = sizes.setdefault(slot, megabytes * MIB * (self._form != "count"))
            self._charges[holder.pid] += size if verb == "hold" else -size
            match self._form, verb:
                case "own", "hold":
                    owner.call("cuMemAlloc_v2", address, size, at=at)
                case "own", "drop":
                    owner.call("cuMemFree_v2", address)
                case "count", "hold":
                    owner.call("cuEventCreate", address, at=at)
                case "count", "drop":
                    owner.call("cuEventDestroy_v2", address)
                case "stranded", "hold":
                    key = rank << 32 | slot
                    owner.call("cuMemAlloc_v2", GIB, size, at=at)
                    owner.call("cuIpcGetMemHandle", GIB, related=key)
                    holder.call("cuIpcOpenMemHandle_v2", address, size, key)
                    owner.call("cuMemFree_v2", GIB, at=at)
                case "stranded", "drop":
                    holder.call("cuIpcCloseMemHandle", address)
        yield 20_000_000

    def finish(self):
        for process in self.job.processes:
            process.exit()
        self._log.write(Finished(self.job.now_ns))
        return self.job.trace()


def generated_trace(job):
    with tempfile.TemporaryDirectory() as folder:
        player, waiting = _Player(job.form, Path(folder)), []
        for rank, steps in enumerate(job.scripts()):
            owner = player.start(rank)
            holder = player.start(None) if job.form == "stranded" else owner
            waiting.append((0, rank, player.play(rank, owner, holder, steps)))
        while waiting:
            due_ns, rank, turns = heapq.heappop(waiting)
            while player.job.now_ns < due_ns:
                player.job.now_ns = min(due_ns, player.job.now_ns + _READING_NS)
                player.read_if_due()
            if (pause_ns := next(turns, None)) is not None:
                heapq.heappush(waiting, (player.job.now_ns + pause_ns, rank, turns))
        return player.finish()
