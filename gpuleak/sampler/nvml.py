"""NVIDIA's devices, through NVML."""

import contextlib
from collections.abc import Iterator
from typing import Any

import pynvml

from gpuleak.sampler.node_log import Gpu, Reading
from gpuleak.sampler.source import SourceUnavailable, take_reading
from gpuleak.system import clock, procfs
from gpuleak.system.log import ignoring


@contextlib.contextmanager
def _as_unavailable() -> Iterator[None]:
    try:
        yield
    except pynvml.NVMLError as error:
        raise SourceUnavailable(str(error)) from None


class Nvml:
    """The Source for whole GPUs and MIG instances."""

    def __init__(self) -> None:
        with _as_unavailable():
            pynvml.nvmlInit()
            self._devices = {gpu.uuid: (gpu, handle) for gpu, handle in _readable_devices()}
            self.driver_version: str = pynvml.nvmlSystemGetDriverVersion()
        self.gpus = [gpu for gpu, _ in self._devices.values()]
        if not self.gpus:
            raise SourceUnavailable("it reports no GPU whose memory can be read")

    def read(self, uuid: str, with_processes: bool) -> Reading:
        gpu, handle = self._devices[uuid]
        with _as_unavailable():
            if gpu.is_unified:
                return _read_unified(uuid, handle)
            return _read_device(uuid, handle, with_processes)

    def pids_on(self, uuid: str) -> set[int]:
        with _as_unavailable():
            processes = pynvml.nvmlDeviceGetComputeRunningProcesses(self._devices[uuid][1])
        return {each.pid for each in processes}


def _readable_devices() -> Iterator[tuple[Gpu, Any]]:
    """Each device with its handle. A scheduler or a container may hide some of a node's."""
    for number in range(pynvml.nvmlDeviceGetCount()):
        handles = []
        with ignoring(pynvml.NVMLError):
            parent = pynvml.nvmlDeviceGetHandleByIndex(number)
            handles = list(_mig_instances(parent)) or [parent]
        for handle in handles:
            with ignoring(pynvml.NVMLError):
                yield _describe(handle, number), handle


def _mig_instances(parent: Any) -> Iterator[Any]:
    """The handles of a GPU's instances, if it has any. Its own figure is then for root only."""
    with ignoring(pynvml.NVMLError):
        if pynvml.nvmlDeviceGetMigMode(parent)[0] == pynvml.NVML_DEVICE_MIG_ENABLE:
            for index in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(parent)):
                with ignoring(pynvml.NVMLError):
                    yield pynvml.nvmlDeviceGetMigDeviceHandleByIndex(parent, index)


def _describe(handle: Any, number: int) -> Gpu:
    uuid, name = pynvml.nvmlDeviceGetUUID(handle), pynvml.nvmlDeviceGetName(handle)
    is_mig, uuid = uuid.startswith("MIG-"), uuid.replace("MIG-", "GPU-")
    try:
        return Gpu(uuid, name, pynvml.nvmlDeviceGetMemoryInfo(handle).total, is_mig, number=number)
    except pynvml.NVMLError_NotSupported:
        # It is full when the machine is.
        total_bytes = _read_unified(uuid, handle).used_bytes + procfs.available_bytes()
        return Gpu(uuid, name, total_bytes, is_mig, is_unified=True, number=number)


def _read_device(uuid: str, handle: Any, with_processes: bool) -> Reading:
    def read_charges() -> dict[int, int] | None:
        with ignoring(pynvml.NVMLError):
            return _read_charges(handle)
        return None

    return take_reading(
        uuid,
        lambda: pynvml.nvmlDeviceGetMemoryInfo(handle).used,
        read_charges if with_processes else None,
    )


def _read_unified(uuid: str, handle: Any) -> Reading:
    begin_ns = clock.now_ns()
    bytes_by_pid = _read_charges(handle)
    return Reading(uuid, begin_ns, clock.now_ns(), sum(bytes_by_pid.values()), bytes_by_pid, True)


def _read_charges(handle: Any) -> dict[int, int]:
    charges: dict[int, int] = {}
    for process in pynvml.nvmlDeviceGetComputeRunningProcesses(handle):
        if process.usedGpuMemory is None:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
        charges[process.pid] = process.usedGpuMemory
    return charges
