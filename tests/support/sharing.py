"""A node whose ranks share a new buffer in every round, written as journals in bulk."""

import fcntl

import numpy as np

from gpuleak.journal.segments import RECORD
from gpuleak.sampler.node_log import Finished, Gpu, Inventory, NodeLogWriter, Reading
from support.histories import UUID
from support.synthetic import GIB, MIB, NUMBERS, Job

CALLS_A_ROUND = 5
LEAKED_BYTES = 2 * MIB
_CALLS = (
    ("cuMemAlloc_v2", "make"),
    ("cuIpcGetMemHandle", "send"),
    ("cuIpcOpenMemHandle_v2", "receive"),
    ("cuIpcCloseMemHandle", "evict"),
    ("cuMemFree_v2", "exchange"),
)
_OPEN, _CLOSE = 2, 3


class SharingNode:
    """Each rank allocates, exports and frees, and its neighbour keeps the last `cache` mapped.

    A leak is a mapping that the neighbour never closes. It has the churn's own stacks, unless it is
    freed in the function `leak_at`. The ranks lose theirs `in_step`, or else in turn.
    """

    def __init__(
        self, folder, ranks=8, cache=64, largest_bytes=16 * MIB, leak_at="exchange", in_step=True
    ):
        self.job = Job(folder, counts_work=True)
        self.ranks = [self.job.start(at, ranks, at) for at in range(ranks)]
        self._uuids = [f"{UUID[:-1]}{at}" for at in range(ranks)]
        self._log = NodeLogWriter(self.job.folder.node_log)
        self._log.write(Inventory("0", [Gpu(e, "Generated", 80 * GIB) for e in self._uuids]))
        self._cache, self._largest_bytes, self._leak_at = cache, largest_bytes, leak_at
        self._random = np.random.default_rng(0)
        self._cached = np.zeros((ranks, cache), np.int64)
        self._lags = np.arange(ranks) / ranks * (not in_step)
        self._round = self._used_bytes = self.leaked_bytes = 0
        self.call_count = ranks
        """Of the driver's calls."""
        for each in self.ranks:
            each.call("cuDevicePrimaryCtxRetain", 1)
            each.call("MPI_Init")
        self.job.write()
        # As the hook's lock does, these show that the ranks still run.
        self._locks = [(each.folder / "status").open() for each in self.ranks]
        for each in self._locks:
            fcntl.flock(each, fcntl.LOCK_EX)

    def work(self, seconds, calls_per_s, leak_bytes_per_s=0, reading_s=0.1):
        """The rates are the whole node's. Its ranks work in step, and leak equally fast."""
        ranks = len(self.ranks)
        count = round(seconds * calls_per_s / ranks / CALLS_A_ROUND)
        round_ns, numbers = round(seconds * 1e9 / count), self._round + np.arange(count)
        leaks_a_round = leak_bytes_per_s * round_ns / 1e9 / LEAKED_BYTES / ranks
        # A row for each owner.
        due = np.append(numbers, numbers[-1] + 1) * leaks_a_round + self._lags[:, None]
        is_leaked = np.diff(np.floor(due)) > 0
        drawn = self._random.integers(1, self._largest_bytes, count, endpoint=True)
        sizes = np.where(is_leaked, LEAKED_BYTES, drawn)
        blocks = sizes + -sizes % (2 * MIB)
        queue = np.hstack((self._cached, blocks * ~is_leaked))
        evicted, self._cached = queue[:, :count], queue[:, count:]
        starts_ns = self.job.now_ns + round_ns * np.arange(count)
        for rank in range(ranks):
            self._write_calls(rank, numbers, sizes, evicted > 0, is_leaked, starts_ns, round_ns)
        used = self._used_bytes + np.cumsum(blocks - evicted, axis=1)
        for at in range(0, count, max(round(reading_s * 1e9 / round_ns), 1)):
            time_ns = int(starts_ns[at]) + round_ns * 7 // 8
            for uuid, used_bytes in zip(self._uuids, used[:, at].tolist(), strict=True):
                self._log.write(Reading(uuid, time_ns, time_ns + 1, used_bytes, None, True))
        self._round, self._used_bytes = self._round + count, used[:, -1:]
        self.leaked_bytes += int(is_leaked.sum()) * LEAKED_BYTES
        self.job.now_ns += count * round_ns
        self.job.write()

    def _write_calls(self, rank, numbers, sizes, evicts, is_leaked, starts_ns, round_ns):
        process, ranks = self.ranks[rank], len(self.ranks)
        records = np.zeros((len(numbers), CALLS_A_ROUND), RECORD)
        records["call"] = [NUMBERS[name] for name, _ in _CALLS]
        records["stack"] = [process.stack(at) for _, at in _CALLS]
        records["stack"][is_leaked[rank], -1] = process.stack(self._leak_at)
        records["work"] = (numbers[:, None] + 1) % 2**32
        records["enter_ns"] = starts_ns[:, None] + round_ns // 8 * np.arange(1, 6) + rank
        records["exit_ns"] = records["enter_ns"] + round_ns // 16
        records["detail"], records["handle"] = 1, GIB
        records["handle"][:, _OPEN] = (numbers + 2 + self._cache) * GIB
        records["handle"][:, _CLOSE] = (numbers + 2) * GIB
        records["size"][:, 0], records["size"][:, _OPEN] = sizes[rank], sizes[rank - 1]
        records["related"][:, 1] = numbers * ranks + rank + 1
        records["related"][:, _OPEN] = numbers * ranks + (rank - 1) % ranks + 1
        is_made = np.ones(records.shape, np.bool_)
        is_made[:, _CLOSE] = evicts[rank - 1]
        process.add_records(records.view("V64")[is_made].view(RECORD))
        self.call_count += int(is_made.sum())
        process.launch_count = int(numbers[-1]) + 1

    def end(self):
        for each in self.ranks:
            each.call("MPI_Finalize")
        for each in self.ranks:
            each.exit()
        self._log.write(Finished(self.job.now_ns))
        self.job.write()
        for each in self._locks:
            each.close()
        return self.job
