"""Reads memory figures from NVML."""

import time
from collections.abc import Iterator
from typing import Any

import pynvml

from gpuleak.capture.node_log import Gpu, Inventory, Reading


class NvmlUnavailable(Exception):
    pass


class Nvml:
    def __init__(self) -> None:
        self._handles: dict[str, Any] = {}
        gpus = []
        try:
            pynvml.nvmlInit()
            for handle in _accessible_devices():
                memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
                uuid = pynvml.nvmlDeviceGetUUID(handle)
                gpus.append(Gpu(uuid, pynvml.nvmlDeviceGetName(handle), memory.total))
                self._handles[uuid] = handle
            self.inventory = Inventory(pynvml.nvmlSystemGetDriverVersion(), gpus)
        except pynvml.NVMLError as error:
            raise NvmlUnavailable(str(error)) from None
        if not gpus:
            raise NvmlUnavailable("it reports no GPU whose memory can be read")

    def read(self) -> list[Reading]:
        try:
            return [_read_device(uuid, handle) for uuid, handle in self._handles.items()]
        except pynvml.NVMLError as error:
            raise NvmlUnavailable(str(error)) from None


def _accessible_devices() -> Iterator[Any]:
    """A scheduler or MIG may hide some of a node's GPUs."""
    for index in range(pynvml.nvmlDeviceGetCount()):
        try:
            handle = pynvml.nvmlDeviceGetHandleByIndex(index)
            pynvml.nvmlDeviceGetMemoryInfo(handle)
        except pynvml.NVMLError:
            continue
        yield handle


def _read_device(uuid: str, handle: Any) -> Reading:
    begin_ns = time.monotonic_ns()
    used_bytes = pynvml.nvmlDeviceGetMemoryInfo(handle).used
    bytes_by_pid = _read_charges(handle)
    is_steady = used_bytes == pynvml.nvmlDeviceGetMemoryInfo(handle).used
    return Reading(uuid, begin_ns, time.monotonic_ns(), used_bytes, bytes_by_pid, is_steady)


def _read_charges(handle: Any) -> dict[int, int] | None:
    try:
        processes = pynvml.nvmlDeviceGetComputeRunningProcesses(handle)
    except pynvml.NVMLError:
        return None
    if any(process.usedGpuMemory is None for process in processes):
        return None
    return {process.pid: process.usedGpuMemory for process in processes}
