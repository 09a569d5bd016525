"""What gpuleak calls each GPU vendor's things, and how far its support has been tried."""

from collections.abc import Iterable
from typing import NamedTuple


class Vendor(NamedTuple):
    """One vendor's row. The ledger and the judge need none of it."""

    name: str
    title: str
    runtime: str
    source: str
    """What its devices' memory is read from."""
    library: str = ""
    """The file whose calls the hook traces."""
    device_files: str = ""
    """A pattern for what a process maps once it uses a device."""
    chooser: str = ""
    """The variable that says which devices are visible."""
    has_met_hardware: bool = False
    may_hide_memory: bool = False
    """Whether its source may give a figure that has nothing to do with what is in use."""
    can_reclaim: bool = False
    can_inject: bool = False
    allocate: str = "the plain allocation call"
    create_handle: str = "its making"
    release_handle: str = "the call that releases a handle"
    unmap: str = "the call that unmaps"
    free_range: str = "the call that frees a range"

    @property
    def mapped_name(self) -> str:
        """What /proc/PID/maps has of any release of its library."""
        return "/" + self.library.removesuffix(".1")


NVIDIA = Vendor(
    "nvidia",
    "NVIDIA",
    "CUDA",
    "NVML",
    "libcuda.so.1",
    r"/dev/nvidia(\d|-uvm)",
    "CUDA_VISIBLE_DEVICES",
    has_met_hardware=True,
    can_reclaim=True,
    can_inject=True,
    allocate="cuMemAlloc",
    create_handle="cuMemCreate",
    release_handle="cuMemRelease",
    unmap="cuMemUnmap",
    free_range="cuMemAddressFree",
)
AMD = Vendor(
    "amd",
    "AMD",
    "ROCm",
    "amdgpu",
    "libhsa-runtime64.so.1",
    r"/dev/kfd|/dev/dri/renderD",
    "ROCR_VISIBLE_DEVICES",
    may_hide_memory=True,
    can_reclaim=True,
    allocate="hipMalloc or hsa_amd_memory_pool_allocate",
    create_handle="hipMemCreate",
    release_handle="hipMemRelease (hsa_amd_vmem_handle_release)",
    unmap="hipMemUnmap (hsa_amd_vmem_unmap)",
    free_range="hipMemAddressFree (hsa_amd_vmem_address_free)",
)
INTEL = Vendor(
    "intel",
    "Intel",
    "Level Zero",
    "Sysman",
    "libze_loader.so.1",
    r"/dev/dri/renderD|anon_inode:i915",
    "ZE_AFFINITY_MASK",
    may_hide_memory=True,
    allocate="zeMemAllocDevice",
    create_handle="zePhysicalMemCreate",
    release_handle="zePhysicalMemDestroy",
    unmap="zeVirtualMemUnmap",
    free_range="zeVirtualMemFree",
)
VENDORS = {each.name: each for each in (NVIDIA, AMD, INTEL)}

Simulation = bool | str
"""Whose stand-in a job runs on: a vendor's name, True for NVIDIA's, or False for none."""


def vendor_named(name: str) -> Vendor:
    """A trace without a name is from before there were more. A later one may have a new name."""
    return VENDORS.get(name or NVIDIA.name) or Vendor(name, name, "the GPU", "the device")


def first_vendor(names: Iterable[str]) -> Vendor:
    """The vendor whose words a report uses."""
    return vendor_named(next(filter(None, names), ""))


def pci_address(domain: int, bus: int, device: int, function: int = 0) -> str:
    """A device's name, as native/hook/core/pci_devices.c writes it."""
    return f"{domain:04x}:{bus:02x}:{device:02x}.{function:x}"


def amd_address(domain: int, location: int) -> str:
    """A location has the bus, the device and, in the function's place, a partition's number."""
    return pci_address(domain, location >> 8 & 0xFF, location >> 3 & 0x1F)


def simulated_vendor(simulation: Simulation) -> Vendor:
    return VENDORS[simulation] if isinstance(simulation, str) else NVIDIA


def caveats(names: Iterable[str]) -> list[str]:
    """What each report must say about the vendors that gpuleak has not run on."""
    vendors = filter(None, map(VENDORS.get, dict.fromkeys(names)))
    return [
        f"gpuleak's {each.title} support{', reclaiming included,' * each.can_reclaim} has never "
        "met a real GPU. Run `gpuleak doctor` on one, and send us what it prints."
        for each in vendors
        if not each.has_met_hardware
    ]
