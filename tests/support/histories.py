"""Long histories, written as journals in bulk."""

import numpy as np

from gpuleak.journal.segments import RECORD
from gpuleak.sampler.node_log import Finished, Gpu, Inventory, NodeLogWriter, Reading
from support.synthetic import GIB, MIB, NUMBERS, Job

UUID = "GPU-00000000-0000-0000-0000-000000000000"
_PAIRS = (
    ("cuEventCreate", "cuEventDestroy_v2", 0),
    ("cuMemAlloc_v2", "cuMemFree_v2", 4 * MIB),
    ("cuMemAllocAsync", "cuMemFreeAsync", MIB),
)
_CALL_NS = 2000


def add_churn(job, process, calls, generator, lines=4):
    """Events and buffers from several lines, four at a time, at half a million calls a second."""
    kinds = generator.integers(0, len(_PAIRS), (calls // 8, 4))
    sites = generator.integers(0, lines, kinds.shape)
    records = np.zeros((len(kinds), 2, 4), RECORD)
    for side in (0, 1):
        stacks = [[process.stack(f"{each[side]}_{n}") for n in range(lines)] for each in _PAIRS]
        records["call"][:, side] = np.array([NUMBERS[each[side]] for each in _PAIRS])[kinds]
        records["stack"][:, side] = np.array(stacks)[kinds, sites]
        records["handle"][:, side] = ((kinds + 1) * 64 + np.arange(4)) * 8 * MIB
    records["size"][:, 0] = np.array([each[2] for each in _PAIRS])[kinds]
    records["detail"][:, 0] = np.where(kinds == 2, 32 * MIB, 1)
    records["related"][:, 0] = np.where(kinds == 2, 77, 0)
    _add_evenly(job, process, records)


def _add_evenly(job, process, records):
    records = records.reshape(-1)
    records["enter_ns"] = job.now_ns + _CALL_NS * np.arange(1, len(records) + 1)
    records["exit_ns"] = records["enter_ns"] + _CALL_NS // 2
    job.now_ns = int(records["exit_ns"][-1])
    process.add_records(records)


def churning_job(folder, calls, leaks=40, seed=0):
    """A busy owner, whose peer keeps `leaks` of its buffers mapped. NVML is read every 10 ms."""
    job, generator = Job(folder), np.random.default_rng(seed)
    owner, holder = job.start(0), job.start(1)
    log = NodeLogWriter(job.folder.node_log)
    log.write(Inventory("0", [Gpu(UUID, "Generated", 80 * GIB)]))
    read_ns, steps = job.now_ns, max(leaks, calls // 250_000, 1)
    for step in range(steps):
        stranded = step * leaks // steps
        add_churn(job, owner, calls // steps, generator)
        while (read_ns := read_ns + 10_000_000) < job.now_ns:
            log.write(Reading(UUID, read_ns, read_ns + 50_000, stranded * 64 * MIB, None, True))
        if (step + 1) * leaks // steps > stranded:
            owner.call("cuMemAlloc_v2", 100 * GIB, 64 * MIB)
            owner.call("cuIpcGetMemHandle", 100 * GIB, related=step + 1)
            holder.call("cuIpcOpenMemHandle_v2", (step + 1) * GIB, 64 * MIB, step + 1)
            owner.call("cuMemFree_v2", 100 * GIB, at="exchange")
    log.write(Finished(job.now_ns))
    owner.exit()
    holder.exit()
    job.write()
    return job


def messaging_job(folder, calls):
    """What Open MPI 5 calls for each message from one of eight buffers that stay."""
    job = Job(folder)
    owner = job.start(0)
    for buffer in range(1, 9):
        owner.call("cuMemAlloc_v2", buffer * GIB, 8 * MIB)
    for first in range(0, calls, 1 << 18):
        records = np.zeros((min(calls - first, 1 << 18) // 2, 2), RECORD)
        buffers = np.arange(len(records)) % 8 + 1
        for side, name in enumerate(("cuMemRetainAllocationHandle", "cuIpcGetMemHandle")):
            records["call"][:, side], records["stack"][:, side] = NUMBERS[name], owner.stack(name)
        records["result"][:, 0], records["related"][:, 0] = 1, buffers * GIB
        records["handle"][:, 1], records["related"][:, 1] = buffers * GIB, buffers
        _add_evenly(job, owner, records)
    owner.exit()
    job.write()
    return job


def ring_job(folder, rounds, ranks=8, first_rank=0, size=None, leaks=lambda rank: 1):
    """One node of a ring, a GPU to each rank. A rank keeps `leaks(rank)` buffers a round."""
    job = Job(folder)
    processes = [job.start(first_rank + at, size, at) for at in range(ranks)]
    uuids = [f"{UUID[:-1]}{at}" for at in range(ranks)]
    log, used = NodeLogWriter(job.folder.node_log), [0] * ranks
    log.write(Inventory("0", [Gpu(each, "Generated", 80 * GIB) for each in uuids]))
    for process in processes:
        process.call("cuDevicePrimaryCtxRetain", 1)
        process.call("MPI_Init")
    key = 0
    for _ in range(rounds):
        for uuid, used_bytes in zip(uuids, used, strict=True):
            job.wait(0.001)
            log.write(Reading(uuid, job.now_ns, job.now_ns + 1000, used_bytes, None, True))
        job.wait(0.01)
        for at, holder in enumerate(processes):
            owner, kept = processes[at - 1], leaks(first_rank + at)
            for _ in range(max(kept, 1)):
                key += 1
                owner.call("cuMemAlloc_v2", GIB, 8 * MIB)
                owner.call("cuIpcGetMemHandle", GIB, related=key)
                holder.call("cuIpcOpenMemHandle_v2", (key + 1) * GIB, 8 * MIB, key)
                if not kept:
                    holder.call("cuIpcCloseMemHandle", (key + 1) * GIB)
                owner.call("cuMemFree_v2", GIB, at="exchange")
            used[at - 1] += kept * 8 * MIB
    for process in processes:
        process.call("MPI_Finalize")
    for process in processes:
        process.exit()
    log.write(Finished(job.now_ns))
    job.write()
    return job


def hoarding_job(folder, count, name="cuEventCreate", size=0, stacks=1):
    """One process that makes `count` objects, from `stacks` stacks in turn, and keeps them all."""
    job = Job(folder, counts_work=True)
    owner, records = job.start(), np.zeros(count, RECORD)
    numbers = np.array([owner.stack(f"make<caller{at}<main") for at in range(stacks)])
    records["call"], records["stack"] = NUMBERS[name], numbers[np.arange(count) % stacks]
    records["handle"] = GIB + np.arange(count) * max(size, 64)
    records["size"], records["detail"], records["work"] = size, 1, 8 * np.arange(1, count + 1)
    owner.launch_count = 8 * count
    _add_evenly(job, owner, records)
    owner.exit()
    job.write()
    return job
