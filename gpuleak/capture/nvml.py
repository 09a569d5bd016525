"""Reads memory figures from NVML."""

from collections.abc import Iterator, Sequence
from typing import Any

import pynvml

from gpuleak.capture import clock
from gpuleak.capture.node_log import Gpu, Inventory, Reading
from gpuleak.errors import GpuleakError


class NvmlUnavailable(Exception):
    pass


class Nvml:
    def __init__(self) -> None:
        self._handles: dict[str, Any] = {}
        gpus = []
        try:
            pynvml.nvmlInit()
            for _, handle in _accessible_devices():
                memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
                uuid = pynvml.nvmlDeviceGetUUID(handle)
                gpus.append(Gpu(uuid, pynvml.nvmlDeviceGetName(handle), memory.total))
                self._handles[uuid] = handle
            self.inventory = Inventory(pynvml.nvmlSystemGetDriverVersion(), gpus)
        except pynvml.NVMLError as error:
            raise NvmlUnavailable(str(error)) from None
        if not gpus:
            raise NvmlUnavailable("it reports no GPU whose memory can be read")

    def read(self, uuid: str, with_processes: bool) -> Reading:
        try:
            return _read_device(uuid, self._handles[uuid], with_processes)
        except pynvml.NVMLError as error:
            raise NvmlUnavailable(str(error)) from None


def pids_on_gpus(names: Sequence[str]) -> frozenset[int]:
    """Each name is `all`, a number as nvidia-smi shows it, or the start of a UUID."""
    pids: set[int] = set()
    try:
        pynvml.nvmlInit()
        gpus = {str(index): handle for index, handle in _accessible_devices()}
        for name in names:
            uuid = "gpu-" + name.lower().removeprefix("gpu-")
            chosen = [
                handle
                for number, handle in gpus.items()
                if name.lower() in ("all", number)
                or (len(uuid) > 7 and pynvml.nvmlDeviceGetUUID(handle).lower().startswith(uuid))
            ]
            if not chosen:
                raise GpuleakError(
                    f"There is no GPU `{name}` here. Name one of {', '.join([*gpus, 'all'])}."
                )
            for handle in chosen:
                pids.update(e.pid for e in pynvml.nvmlDeviceGetComputeRunningProcesses(handle))
    except pynvml.NVMLError as error:
        raise NvmlUnavailable(str(error)) from None
    return frozenset(pids)


def _accessible_devices() -> Iterator[tuple[int, Any]]:
    """A scheduler or MIG may hide some of a node's GPUs."""
    for index in range(pynvml.nvmlDeviceGetCount()):
        try:
            handle = pynvml.nvmlDeviceGetHandleByIndex(index)
            pynvml.nvmlDeviceGetMemoryInfo(handle)
        except pynvml.NVMLError:
            continue
        yield index, handle


def _read_device(uuid: str, handle: Any, with_processes: bool) -> Reading:
    begin_ns = clock.now_ns()
    used_bytes = pynvml.nvmlDeviceGetMemoryInfo(handle).used
    bytes_by_pid, is_steady = None, True
    if with_processes:
        bytes_by_pid = _read_charges(handle)
        is_steady = used_bytes == pynvml.nvmlDeviceGetMemoryInfo(handle).used
    return Reading(uuid, begin_ns, clock.now_ns(), used_bytes, bytes_by_pid, is_steady)


def _read_charges(handle: Any) -> dict[int, int] | None:
    try:
        processes = pynvml.nvmlDeviceGetComputeRunningProcesses(handle)
    except pynvml.NVMLError:
        return None
    if any(process.usedGpuMemory is None for process in processes):
        return None
    return {process.pid: process.usedGpuMemory for process in processes}
