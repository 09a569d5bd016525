"""Intel's devices, through Level Zero's Sysman, and their processes through fdinfo."""

import ctypes
from collections.abc import Iterator
from ctypes import byref, c_char, c_int, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

from gpuleak.sampler.drm_clients import DrmClients
from gpuleak.sampler.node_log import Gpu, Reading
from gpuleak.sampler.source import SIMULATED_VERSION, SourceUnavailable, take_reading
from gpuleak.system.log import ignoring
from gpuleak.system.vendors import INTEL, pci_address

_HEAD = (("stype", c_int), ("pNext", c_void_p))
_SPARE_PROCESSES = 16


# The layouts are those of zes_api.h, with what is not used here in runs of bytes.
class CoreProperties(ctypes.Structure):
    _fields_ = (*_HEAD, ("unused", c_char * 96), ("name", c_char * 256))


class DeviceProperties(ctypes.Structure):
    STYPE = 0x1
    _fields_ = (
        *_HEAD,
        ("core", CoreProperties),
        ("unused", c_char * (4 + 5 * 64)),
        ("driverVersion", c_char * 64),
    )


class PciProperties(ctypes.Structure):
    STYPE = 0x2
    _fields_ = (*_HEAD, ("address", c_uint32 * 4), ("unused", c_char * 24))


class MemoryState(ctypes.Structure):
    STYPE = 0x1E
    _fields_ = (*_HEAD, ("health", c_int), ("free", c_uint64), ("size", c_uint64))


class ProcessState(ctypes.Structure):
    STYPE = 0x16
    _fields_ = (*_HEAD, ("processId", c_uint32), ("memSize", c_uint64), ("unused", c_char * 16))


class Sysman:
    """The Source for GPUs with memory of their own. A GPU's tiles are one device."""

    def __init__(self, proc: Path = Path("/proc")) -> None:
        try:
            self._loader = ctypes.CDLL(INTEL.library)
        except OSError:
            raise SourceUnavailable(f"{INTEL.library} was not found") from None
        self._call("zesInit", 0)
        self._clients = DrmClients(proc)
        self._devices: dict[str, tuple[c_void_p, list[c_void_p]]] = {}
        self.gpus, self.driver_version = [], ""
        for number, device in enumerate(self._all_devices()):
            with ignoring(SourceUnavailable):
                self.gpus.append(self._describe(device, number))
        if not self.gpus:
            raise SourceUnavailable("it reports no GPU whose memory can be read")

    def _call(self, name: str, *arguments: object) -> None:
        if not hasattr(self._loader, name):
            raise SourceUnavailable(f"this Level Zero loader has no {name}")
        if result := getattr(self._loader, name)(*arguments):
            raise SourceUnavailable(f"{name} returned {result:#x}")

    def _list(self, name: str, *parent: c_void_p) -> list[c_void_p]:
        count = c_uint32()
        self._call(name, *parent, byref(count), None)
        handles = (c_void_p * count.value)()
        self._call(name, *parent, byref(count), handles)
        return [c_void_p(each) for each in handles[: count.value]]

    def _get(self, name: str, handle: c_void_p, layout: Any) -> Any:
        answer = layout(layout.STYPE)
        self._call(name, handle, byref(answer))
        return answer

    def _all_devices(self) -> Iterator[c_void_p]:
        for driver in self._list("zesDriverGet"):
            yield from self._list("zesDeviceGet", driver)

    def _describe(self, device: c_void_p, number: int) -> Gpu:
        place = self._get("zesDevicePciGetProperties", device, PciProperties).address
        address = pci_address(*place)
        self._devices[address] = device, self._list("zesDeviceEnumMemoryModules", device)
        if not (total_bytes := sum(each.size for each in self._states(address))):
            raise SourceUnavailable(f"{address} has no memory of its own")
        properties = self._get("zesDeviceGetProperties", device, DeviceProperties)
        self.driver_version = properties.driverVersion.decode(errors="replace")
        name = properties.core.name.decode(errors="replace")
        return Gpu(address, name, total_bytes, vendor=INTEL.name, number=number)

    def _states(self, address: str) -> list[Any]:
        modules = self._devices[address][1]
        return [self._get("zesMemoryGetState", each, MemoryState) for each in modules]

    def _used_bytes(self, address: str) -> int:
        return sum(max(each.size - each.free, 0) for each in self._states(address))

    def _charges(self, address: str) -> dict[int, int] | None:
        """Older kernels have no figures in fdinfo, and Sysman then reads i915's own files."""
        if self.driver_version != SIMULATED_VERSION and (found := self._clients.charges(address)):
            return found
        with ignoring(SourceUnavailable):
            device, count = self._devices[address][0], c_uint32()
            self._call("zesDeviceProcessesGetState", device, byref(count), None)
            count.value += _SPARE_PROCESSES
            blank = ProcessState(ProcessState.STYPE)
            states = (ProcessState * count.value)(*[blank] * count.value)
            self._call("zesDeviceProcessesGetState", device, byref(count), states)
            return {each.processId: each.memSize for each in states[: count.value] if each.memSize}
        return None

    def read(self, uuid: str, with_processes: bool) -> Reading:
        read_charges = (lambda: self._charges(uuid)) if with_processes else None
        return take_reading(uuid, lambda: self._used_bytes(uuid), read_charges)

    def pids_on(self, uuid: str) -> set[int]:
        return set(self._charges(uuid) or ())
