"""The few calls of AMD's and Intel's runtimes that the demo and the checks make, with no SDK."""

import ctypes
import os
from ctypes import byref, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle, send_handle
from typing import Any

from gpuleak.system.vendors import AMD, INTEL, amd_address, pci_address

_VISITOR = ctypes.CFUNCTYPE(c_int, c_uint64, c_void_p)


class CallFailed(Exception):
    """A runtime is missing, or refused a call. The text says which."""


class Runtime:
    """Works on the first GPU, whose PCI address is `address`."""

    FILES: tuple[str, ...]
    address: str
    device_count: int

    def __init__(self) -> None:
        for file in self.FILES:
            try:
                self._library = ctypes.CDLL(file)
                return
            except OSError:
                continue
        raise FileNotFoundError(self.FILES[0])

    def _call(self, name: str, *arguments: object) -> None:
        if result := getattr(self._library, name)(*arguments):
            raise CallFailed(f"{name} returned {result:#x}")

    def _answer(self, name: str, layout: Any, *arguments: object) -> Any:
        """For a call that writes through its last argument."""
        answer = layout()
        self._call(name, *arguments, byref(answer))
        return answer

    def allocate(self, size_bytes: int) -> c_void_p:
        raise NotImplementedError

    def free(self, buffer: c_void_p) -> None:
        raise NotImplementedError

    def export(self, buffer: c_void_p, size_bytes: int) -> bytes:
        raise NotImplementedError

    def send(self, handle: bytes, link: Connection) -> None:
        link.send(handle)

    def open(self, handle: bytes, size_bytes: int, link: Connection) -> c_void_p:
        """`link` is what the handle came through."""
        raise NotImplementedError

    def close(self, mapping: c_void_p) -> None:
        raise NotImplementedError


class Hsa(Runtime):
    """The numbers are those of native/include/hsa_abi.h."""

    # ROCm is seldom on the loader's path.
    FILES = (
        AMD.library,
        f"{os.environ.get('ROCM_PATH', '/opt/rocm')}/lib/{AMD.library}",
    )

    def __init__(self) -> None:
        super().__init__()
        self._call("hsa_init")
        gpus = [e for e in self._list("hsa_iterate_agents") if self._agents(e, 17) == 1]
        if not gpus:
            raise CallFailed("it lists none")
        self._agent, self.device_count = gpus[0], len(gpus)
        place, domain = self._agents(self._agent, 0xA006), self._agents(self._agent, 0xA00F)
        self.address = amd_address(domain, place)
        # The first that is global and coarse-grained, as hipMalloc's is.
        pools = self._list("hsa_amd_agent_iterate_memory_pools", self._agent)
        self._pool = next(e for e in pools if not self._pools(e, 0) and self._pools(e, 1) & 4)

    def _list(self, name: str, *arguments: object) -> list[c_uint64]:
        found = []

        def visit(handle: int, _: object) -> int:
            found.append(c_uint64(handle))
            return 0

        self._call(name, *arguments, _VISITOR(visit), None)
        return found

    def _agents(self, agent: c_uint64, attribute: int) -> int:
        return int(self._answer("hsa_agent_get_info", c_uint32, agent, attribute).value)

    def _pools(self, pool: c_uint64, attribute: int) -> int:
        return int(self._answer("hsa_amd_memory_pool_get_info", c_uint32, pool, attribute).value)

    def allocate(self, size_bytes: int) -> c_void_p:
        buffer = c_void_p()
        self._call(
            "hsa_amd_memory_pool_allocate", self._pool, c_size_t(size_bytes), 0, byref(buffer)
        )
        return buffer

    def free(self, buffer: c_void_p) -> None:
        self._call("hsa_amd_memory_pool_free", buffer)

    def export(self, buffer: c_void_p, size_bytes: int) -> bytes:
        size = c_size_t(size_bytes)
        return bytes(self._answer("hsa_amd_ipc_memory_create", c_uint32 * 8, buffer, size))

    def open(self, handle: bytes, size_bytes: int, link: Connection) -> c_void_p:
        mapping, size = c_void_p(), c_size_t(size_bytes)
        self._call("hsa_amd_ipc_memory_attach", handle, size, 1, byref(self._agent), byref(mapping))
        return mapping

    def close(self, mapping: c_void_p) -> None:
        self._call("hsa_amd_ipc_memory_detach", mapping)


class _Handle(ctypes.Structure):
    _fields_ = (("descriptor", c_int), ("rest", c_uint32 * 15))


def _description(stype: int) -> Any:
    """A struct of Level Zero's with its type, and zeroes in all else."""
    return (c_uint64 * 8)(stype)


class LevelZero(Runtime):
    """The numbers are those of native/include/ze_abi.h."""

    FILES = (INTEL.library,)

    def __init__(self) -> None:
        super().__init__()
        self._call("zeInit", 1)
        driver = self._answer("zeDriverGet", c_void_p, byref(c_uint32(1)))
        count = c_uint32()
        self._call("zeDeviceGet", driver, byref(count), None)
        if not count.value:
            raise CallFailed("it lists none")
        self.device_count = count.value
        self._device = self._answer("zeDeviceGet", c_void_p, driver, byref(c_uint32(1)))
        self._context = self._answer("zeContextCreate", c_void_p, driver, _description(0xD))
        pci = (c_uint32 * 12)(0x10008)
        self._call("zeDevicePciGetPropertiesExt", self._device, pci)
        self.address = pci_address(*pci[4:8])

    def allocate(self, size_bytes: int) -> c_void_p:
        buffer, size, device = c_void_p(), c_size_t(size_bytes), self._device
        arguments = (self._context, _description(0x15), size, c_size_t(0), device, byref(buffer))
        self._call("zeMemAllocDevice", *arguments)
        # The kernel may otherwise wait for the first use to give it any memory.
        self._call("zeContextMakeMemoryResident", self._context, device, buffer, size)
        return buffer

    def free(self, buffer: c_void_p) -> None:
        self._call("zeMemFree", self._context, buffer)

    def export(self, buffer: c_void_p, size_bytes: int) -> bytes:
        return bytes(self._answer("zeMemGetIpcHandle", _Handle, self._context, buffer))

    def send(self, handle: bytes, link: Connection) -> None:
        link.send(handle)
        send_handle(link, _Handle.from_buffer_copy(handle).descriptor, 0)

    def open(self, handle: bytes, size_bytes: int, link: Connection) -> c_void_p:
        own, mapping = _Handle.from_buffer_copy(handle), c_void_p()
        # A copy with the exporter's own number would have the driver fetch that one instead.
        received = recv_handle(link)
        own.descriptor = copy = os.dup(received) if received == own.descriptor else received
        self._call("zeMemOpenIpcHandle", self._context, self._device, own, 0, byref(mapping))
        for descriptor in {received, copy}:
            os.close(descriptor)
        return mapping

    def close(self, mapping: c_void_p) -> None:
        self._call("zeMemCloseIpcHandle", self._context, mapping)


RUNTIMES: dict[str, type[Runtime]] = {"amd": Hsa, "intel": LevelZero}
