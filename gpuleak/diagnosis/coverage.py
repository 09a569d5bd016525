"""What the trace does not show. Gaps keep a run from passing; notes only qualify it."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpuleak.diagnosis.growth.device_summary import DeviceSummary
from gpuleak.diagnosis.node_view import NodeView
from gpuleak.diagnosis.stacks.libraries import POOLING_LIBRARIES, pool_of
from gpuleak.system.units import format_ranges
from gpuleak.system.vendors import NVIDIA, first_vendor, vendor_named
from gpuleak.trace.model import INSIDE, POOL_TOTAL, Trace
from gpuleak.trace.ranks import SIZE_VARIABLES, largest_setting


def count_gpu_calls(trace: Trace) -> int:
    """Counts the traced calls, without look-ups and MPI's start and end."""
    calls = (call for node in trace.nodes for each in node.processes for call in each.calls)
    return sum(
        call.succeeded + call.failed
        for call in calls
        if call.kind != "phase" and call.action not in ("find", "reclaim")
    )


def count_launches(trace: Trace) -> int | None:
    """Counts launches, copies and fills. None if no process counted them."""
    counts = [each.launch_count for node in trace.nodes for each in node.processes]
    return sum(filter(None, counts)) if any(each is not None for each in counts) else None


def find_gaps(trace: Trace) -> Iterator[str]:
    """A sentence for each thing that the trace is known to lack."""
    has_calls = count_gpu_calls(trace) > 0
    if not has_calls and trace.attached:
        has_hook = any(each.attached_ns for node in trace.nodes for each in node.processes)
        if has_hook and not count_launches(trace):
            yield "No GPU memory call was made while gpuleak was attached. Attach for longer."
    elif not has_calls:
        vendor = first_vendor(each.vendor for node in trace.nodes for each in node.devices)
        yield (
            "No GPU memory call was seen, so nothing can be said about leaks. If the program does "
            f"use {vendor.runtime}, run `gpuleak doctor`."
        )
    for node in trace.nodes:
        prefix = f"{node.host}: " if len(trace.nodes) > 1 else ""
        yield from (prefix + gap.message for gap in node.gaps)
        if node.driver_version is not None:
            for device in node.devices:
                if device.total_bytes is None:
                    yield (
                        f"{prefix}{vendor_named(device.vendor).source} gives no figure for "
                        f"{device.uuid}, so its memory was not sampled. Run `gpuleak doctor`."
                    )
    if not trace.attached and (missing := _missing_ranks(trace)):
        yield (
            f"Nothing was recorded for rank(s) {missing}, which may have run on other nodes. "
            "See that gpuleak and the trace's folder have the same paths on every node."
        )


def find_hidden_devices(devices: Sequence[DeviceSummary]) -> Iterator[str]:
    """A sentence for each device whose figure did not follow its memory."""
    yield from dict.fromkeys(
        f"{vendor_named(each.report.vendor).source}'s figure for {each.report.uuid} did not follow "
        "the job's allocations, so the device's growth is unknown. The system may hide it from "
        "this user: run as root, or with CAP_PERFMON."
        for each in devices
        if each.is_hidden
    )


def _missing_ranks(trace: Trace) -> str:
    """The ranks that the job had and the trace lacks, as ranges.

    A rank that makes no traced call leaves nothing, so absence alone shows little.
    """
    processes = [each for node in trace.nodes for each in node.processes]
    in_mpi = [each for each in processes if each.work_start_ns is not None]
    seen = {each.rank for each in in_mpi or processes}
    size = largest_setting(in_mpi, "OMPI_COMM_WORLD_SIZE", "PMI_SIZE")
    hosts = len({(node.host, node.boot_id) for node in trace.nodes})
    members = {int(e) for node in trace.nodes for e in node.members if e.isdecimal() and len(e) < 8}
    local_size, world_size = (
        largest_setting(processes, e) for e in ("LOCAL_WORLD_SIZE", "WORLD_SIZE")
    )
    if not size and 0 < hosts * local_size < world_size:
        size = world_size
    # One member alone was given a trace of its own.
    elif not size and len(members) > 1:
        # PALS does not say how many there are.
        size, seen = min(trace.member_count or max(members), 10**7), {*members}
    elif not size and not members and hosts < largest_setting(processes, "SLURM_STEP_NUM_NODES"):
        size = largest_setting(processes, "SLURM_STEP_NUM_TASKS")
    return format_ranges(rank for rank in range(size) if rank not in seen)


def find_attach_notes(trace: Trace) -> Iterator[str]:
    """A sentence for each limit that comes of joining a running job."""
    if not trace.attached:
        return
    processes = [each for node in trace.nodes for each in node.processes]
    if any(each.attached_ns for each in processes):
        yield (
            "gpuleak attached to a running job. What came before has no stacks, and registration "
            "calls through pointers that a library had already looked up are not seen."
        )
    everyone = set(range(largest_setting(processes, *SIZE_VARIABLES)))
    if others := format_ranges(everyone.difference(each.rank for each in processes)):
        yield f"Rank(s) {others} were not attached, so nothing is said about them."


def find_notes(devices: Sequence[DeviceSummary]) -> Iterator[str]:
    """A sentence for each limit of the devices' figures in this run."""
    sampled = [each.sampling for each in devices if each.sampling]
    source = first_vendor(each.report.vendor for each in devices if each.sampling).source
    if any(each.is_brief for each in sampled):
        yield (
            f"The work ended too soon for {source} to be sampled twice, so its growth is not known."
        )
    if any(each.lacks_our_pids for each in sampled):
        yield (
            f"{source} does not give figures for this job's own pids, as in a container"
            f"{' or under MPS' * (source == NVIDIA.source)}, so other processes on the GPU count "
            "as unexplained."
        )
    if any(each.is_unified for each in sampled):
        yield (
            "This GPU shares the machine's memory, so NVML's figure is the sum of its processes. "
            "Memory that only a descriptor or a registration keeps alive is not in it."
        )
    if any(each.is_unsettled for each in sampled):
        yield (
            f"{source} was always sampled during a call, so the terms of the growth are "
            "approximate."
        )


_RMM = re.compile(r"/librmm[.-]|-packages/rmm/")
_OTHER_RMM = re.compile(r"rmm.*(arena|fixed_size|binning)_memory_resource")


class PoolUse(NamedTuple):
    """Libraries, each with a kind of memory, on one node."""

    seen: set[tuple[str, str]]
    """Their pools were seen inside."""
    used: set[tuple[str, str]]
    """They allocated outside any such pool."""


def find_pool_use(view: NodeView) -> PoolUse:
    used = {
        (view.stacks[(each.made or each.holder).stack].library, each.memory)
        for each in view.node.holdings
        if each.kind in ("device-memory", "host-memory", "managed-memory", "memory-handle")
        and not each.pool
    }
    return PoolUse({(e.pool, e.memory) for e in view.holdings_of(POOL_TOTAL, INSIDE)}, used)


def find_unseen_pools(trace: Trace, nodes: Sequence[PoolUse]) -> tuple[str, ...]:
    """The frameworks whose caching allocators hide their tensors from the trace.

    One that allocates from the driver's own pool shows each tensor, and is not listed.
    """
    seen = {pair for each in nodes for pair in each.seen}
    used = {pair for each in nodes for pair in each.used}
    # Libraries keep small buffers of their own in pinned memory, beside any pool.
    libraries = {
        name
        for name, memory in used - seen
        if memory != "host" or name == "PyTorch" or (name, "device") not in seen
    }
    if trace.attached:
        loaded = filter(None, (pool_of(each.path) for each in trace.modules))
        libraries.update(name for name in loaded if (name, "device") not in seen)
    # Known by its files alone: a name among the libraries would change its findings' ids.
    rmm = {"RMM"} if _has_unseen_rmm(trace, seen) else set()
    return tuple(sorted((libraries & POOLING_LIBRARIES.keys()) | rmm))


def _has_unseen_rmm(trace: Trace, seen: set[tuple[str, str]]) -> bool:
    """RMM has other pools than the one that is followed, and they may lie on top of it."""
    if not any(_RMM.search(each.path) for each in trace.modules):
        return False
    is_seen = any(name == "RMM" for name, _ in seen)
    return not is_seen or any(_OTHER_RMM.search(e.function or "") for e in trace.frames)
