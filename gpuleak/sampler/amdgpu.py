"""AMD's devices, through the files of the kernel's amdgpu driver."""

import ctypes
import os
import platform
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from gpuleak.sampler.drm_clients import DrmClients
from gpuleak.sampler.node_log import Gpu, Reading
from gpuleak.sampler.source import SIMULATED_VERSION, Source, SourceUnavailable, take_reading
from gpuleak.system import procfs
from gpuleak.system.installation import MACHINE_VARIABLE
from gpuleak.system.log import ignoring
from gpuleak.system.vendors import AMD, amd_address, pci_address

_HOSTS_PID_NAMESPACE = 0xEFFFFFFC
_MOST_SIMULATED_PROCESSES = 256


def open_amdgpu() -> Source:
    if MACHINE_VARIABLE in os.environ:
        with ignoring(OSError, AttributeError):
            return SimulatedAmdgpu()
    return Amdgpu()


class Amdgpu:
    """The Source for the GPUs that ROCm can compute on. A GPU's partitions are one device."""

    def __init__(self, root: Path = Path("/")) -> None:
        self._kfd, self._pci = root / "sys/class/kfd/kfd", root / "sys/bus/pci/devices"
        self._clients = DrmClients(root / "proc")
        self._kfd_ids: dict[str, list[str]] = defaultdict(list)
        for address, kfd_id in self._nodes():
            self._kfd_ids[address].append(kfd_id)
        self.gpus = []
        for number, address in enumerate(self._kfd_ids):
            with ignoring(SourceUnavailable):
                name = procfs.read_text(f"{self._pci}/{address}/product_name") or "AMD GPU"
                total_bytes = self._figure(address, "total")
                self.gpus.append(Gpu(address, name, total_bytes, vendor=AMD.name, number=number))
        if not self.gpus:
            raise SourceUnavailable(f"{self._kfd} shows no GPU whose memory can be read")
        version = procfs.read_text(f"{root}/sys/module/amdgpu/version")
        self.driver_version = version or f"of Linux {platform.release()}"
        # KFD gives the host's pids, which in a container would be other processes'.
        self._has_hosts_pids = procfs.pid_namespace() == _HOSTS_PID_NAMESPACE

    def _nodes(self) -> Iterator[tuple[str, str]]:
        """The PCI address and KFD's id of each GPU that this process may use."""
        nodes = self._kfd.glob("topology/nodes/*")
        for node in sorted(nodes, key=lambda each: each.name.zfill(8)):
            with ignoring(KeyError, ValueError):
                words = procfs.read_text(f"{node}/properties").split()
                properties = dict(zip(words[::2], map(int, words[1::2]), strict=True))
                place, domain = properties["location_id"], properties.get("domain", 0)
                if kfd_id := int(procfs.read_text(f"{node}/gpu_id")):
                    yield amd_address(domain, place), str(kfd_id)

    def _figure(self, address: str, name: str) -> int:
        path = self._pci / address / f"mem_info_vram_{name}"
        try:
            return int(path.read_bytes())
        except (OSError, ValueError) as error:
            raise SourceUnavailable(f"{path} cannot be read: {error}") from None

    def _charges(self, address: str) -> dict[int, int]:
        """KFD knows every user's processes, and fdinfo also what a process has imported."""
        charges = self._clients.charges(address)
        for process in self._kfd.glob("proc/[0-9]*") if self._has_hosts_pids else ():
            with ignoring(ValueError):
                paths = (f"{process}/vram_{each}" for each in self._kfd_ids[address])
                size_bytes = sum(int(procfs.read_text(path) or 0) for path in paths)
                # A count that went below zero shows as a huge one.
                if charges.get(int(process.name), 0) < size_bytes < 2**46:
                    charges[int(process.name)] = size_bytes
        return charges

    def read(self, uuid: str, with_processes: bool) -> Reading:
        read_charges = (lambda: self._charges(uuid)) if with_processes else None
        return take_reading(uuid, lambda: self._figure(uuid, "used"), read_charges)

    def pids_on(self, uuid: str) -> set[int]:
        return set(self._charges(uuid))


class _Charge(ctypes.Structure):
    _fields_ = (("pid", ctypes.c_int), ("size_bytes", ctypes.c_uint64))


class SimulatedAmdgpu(Amdgpu):
    """Asks the stand-in for what those files would say."""

    def __init__(self) -> None:
        self._standin, self.gpus = ctypes.CDLL(AMD.library), []
        self.driver_version = SIMULATED_VERSION
        while (device := self._ask(len(self.gpus)))["bus"]:
            address = pci_address(0, device["bus"], 0)
            self.gpus.append(
                Gpu(
                    address,
                    "Simulated GPU",
                    device["total"],
                    vendor=AMD.name,
                    number=len(self.gpus),
                )
            )
        self._numbers = {each.uuid: each.number for each in self.gpus}

    def _ask(self, number: int) -> dict[str, int]:
        total, used = ctypes.c_uint64(), ctypes.c_uint64()
        bus = self._standin.gpuleak_standin_device(number, ctypes.byref(total), ctypes.byref(used))
        return {"bus": bus, "total": total.value, "used": used.value}

    def _figure(self, address: str, name: str) -> int:
        return self._ask(self._numbers[address])[name]

    def _charges(self, address: str) -> dict[int, int]:
        charges = (_Charge * _MOST_SIMULATED_PROCESSES)()
        count = self._standin.gpuleak_standin_processes(self._numbers[address], charges)
        return {each.pid: each.size_bytes for each in charges[:count]}
