"""Reads memory figures from NVML."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pynvml

from gpuleak.errors import GpuleakError
from gpuleak.sampler.node_log import Gpu, Inventory, Reading
from gpuleak.system import clock, procfs
from gpuleak.system.log import ignoring


class NvmlUnavailable(Exception):
    pass


class _Device(NamedTuple):
    """A whole GPU, or a MIG instance."""

    number: int
    """Of the GPU, as nvidia-smi shows it."""
    handle: Any
    gpu: Gpu


class Nvml:
    def __init__(self) -> None:
        try:
            pynvml.nvmlInit()
            self._devices = {each.gpu.uuid: each for each in _readable_devices()}
            gpus = [each.gpu for each in self._devices.values()]
            self.inventory = Inventory(pynvml.nvmlSystemGetDriverVersion(), gpus)
        except pynvml.NVMLError as error:
            raise NvmlUnavailable(str(error)) from None
        if not gpus:
            raise NvmlUnavailable("it reports no GPU whose memory can be read")

    def is_unified(self, uuid: str) -> bool:
        return self._devices[uuid].gpu.is_unified

    def read(self, uuid: str, with_processes: bool) -> Reading:
        handle = self._devices[uuid].handle
        try:
            if self.is_unified(uuid):
                return _read_unified(uuid, handle)
            return _read_device(uuid, handle, with_processes)
        except pynvml.NVMLError as error:
            raise NvmlUnavailable(str(error)) from None

    def pids_on(self, names: Sequence[str]) -> frozenset[int]:
        """Each name is `all`, a number as nvidia-smi shows it, or the start of a UUID."""
        handles = [device.handle for name in names for device in self._named(name)]
        try:
            lists = map(pynvml.nvmlDeviceGetComputeRunningProcesses, handles)
            return frozenset(process.pid for processes in lists for process in processes)
        except pynvml.NVMLError as error:
            raise NvmlUnavailable(str(error)) from None

    def _named(self, name: str) -> list[_Device]:
        digits = name.lower().removeprefix("gpu-").removeprefix("mig-")
        if chosen := [
            each
            for each in self._devices.values()
            if name.lower() in ("all", str(each.number))
            or (len(digits) > 3 and each.gpu.uuid.lower().startswith(f"gpu-{digits}"))
        ]:
            return chosen
        numbers = dict.fromkeys(str(each.number) for each in self._devices.values())
        raise GpuleakError(f"There is no GPU `{name}` here. Name one of {', '.join(numbers)}, all.")


def _readable_devices() -> Iterator[_Device]:
    """A scheduler or a container may hide some of a node's GPUs."""
    for number in range(pynvml.nvmlDeviceGetCount()):
        handles = []
        with ignoring(pynvml.NVMLError):
            parent = pynvml.nvmlDeviceGetHandleByIndex(number)
            handles = list(_mig_instances(parent)) or [parent]
        for handle in handles:
            with ignoring(pynvml.NVMLError):
                yield _Device(number, handle, _describe(handle))


def _mig_instances(parent: Any) -> Iterator[Any]:
    """Their memory is apart, and the whole GPU's figure is for administrators only."""
    with ignoring(pynvml.NVMLError):
        if pynvml.nvmlDeviceGetMigMode(parent)[0] == pynvml.NVML_DEVICE_MIG_ENABLE:
            for index in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(parent)):
                with ignoring(pynvml.NVMLError):
                    yield pynvml.nvmlDeviceGetMigDeviceHandleByIndex(parent, index)


def _describe(handle: Any) -> Gpu:
    uuid, name = pynvml.nvmlDeviceGetUUID(handle), pynvml.nvmlDeviceGetName(handle)
    is_mig, uuid = uuid.startswith("MIG-"), uuid.replace("MIG-", "GPU-")
    try:
        return Gpu(uuid, name, pynvml.nvmlDeviceGetMemoryInfo(handle).total, is_mig)
    except pynvml.NVMLError_NotSupported:
        # It is full when the machine is.
        total_bytes = _read_unified(uuid, handle).used_bytes + procfs.available_bytes()
        return Gpu(uuid, name, total_bytes, is_mig, is_unified=True)


def _read_device(uuid: str, handle: Any, with_processes: bool) -> Reading:
    begin_ns = clock.now_ns()
    used_bytes = pynvml.nvmlDeviceGetMemoryInfo(handle).used
    bytes_by_pid, is_steady = None, True
    if with_processes:
        with ignoring(pynvml.NVMLError):
            bytes_by_pid = _read_charges(handle)
        is_steady = used_bytes == pynvml.nvmlDeviceGetMemoryInfo(handle).used
    return Reading(uuid, begin_ns, clock.now_ns(), used_bytes, bytes_by_pid, is_steady)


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
