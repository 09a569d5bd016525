"""What the trace does not show. Gaps keep a run from passing; notes only qualify it."""

from collections.abc import Iterator, Sequence

from gpuleak.diagnosis.reconcile import DeviceAccount
from gpuleak.trace.model import Trace
from gpuleak.units import format_ranges


def count_gpu_calls(trace: Trace) -> int:
    calls = (call for node in trace.nodes for each in node.processes for call in each.calls)
    return sum(
        call.succeeded + call.failed
        for call in calls
        if call.kind != "phase" and call.action != "find"
    )


def find_gaps(trace: Trace) -> Iterator[str]:
    if not count_gpu_calls(trace) and trace.attached:
        if any(each.attached_ns for node in trace.nodes for each in node.processes):
            yield "No GPU memory call was made while gpuleak was attached. Attach for longer."
    elif not count_gpu_calls(trace):
        yield (
            "No GPU memory call was seen, so nothing can be said about leaks. If the program does "
            "use CUDA, run `gpuleak doctor`."
        )
    for node in trace.nodes:
        prefix = f"{node.host}: " if len(trace.nodes) > 1 else ""
        yield from (prefix + gap.message for gap in node.gaps)
        if node.driver_version is not None:
            for device in node.devices:
                if device.total_bytes is None:
                    yield (
                        f"{prefix}NVML does not list {device.uuid}, which may be a MIG instance, "
                        "so its memory was not sampled."
                    )
    if not trace.attached and (missing := _missing_ranks(trace)):
        yield f"Nothing was recorded for rank(s) {missing}, which may have run on other nodes."


def _missing_ranks(trace: Trace) -> str:
    ranks = [
        each for node in trace.nodes for each in node.processes if each.work_start_ns is not None
    ]
    stated = (
        each.settings.get(name, "")
        for each in ranks
        for name in ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE")
    )
    size = max((int(text) for text in stated if text.isdecimal() and len(text) < 8), default=0)
    return format_ranges(set(range(size)) - {each.rank for each in ranks if each.rank is not None})


def find_notes(trace: Trace, accounts: Sequence[DeviceAccount]) -> Iterator[str]:
    if any(each.attached_ns for node in trace.nodes for each in node.processes):
        yield (
            "gpuleak attached to a running job. What came before has no stacks, and registration "
            "calls through pointers that a library had already looked up are not seen."
        )
    sampled = [each for each in accounts if each.device.samples and each.users]
    if any(len(each.samples) < 2 for each in sampled):
        yield "The work ended too soon for NVML to be sampled twice, so its growth is not known."
    if any(each.samples and not each.knows_our_pids for each in sampled):
        yield (
            "NVML does not give figures for this job's own pids, as in a container or under MPS, "
            "so other processes on the GPU count as unexplained."
        )
    if any(not sample.is_settled for each in sampled for sample in each.samples):
        yield "NVML was always sampled during a call, so the terms of the growth are approximate."
