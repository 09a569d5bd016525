"""Holds the stand-in driver to the real one: under --gpu the same tests run on the GPU."""

import os
import time

import pytest
from support.commands import MIB, wait_for
from support.puppet import OUT, ByValue, Out, Puppet

from gpuleak.capture.native import standin_folder

pytestmark = pytest.mark.any_driver

INVALID_VALUE, OUT_OF_MEMORY, INVALID_CONTEXT = 1, 2, 201
ALREADY_REGISTERED, NOT_REGISTERED = 712, 713
MEMORY_TYPE, IS_MANAGED, IS_IPC_CAPABLE = 2, 8, 10
HANDLE = Out(64)


class Machine:
    def __init__(self, environment):
        self._environment = environment
        self.puppets = []
        self._monitor = self.start(context=False)
        self._monitor.evaluate("pynvml.nvmlInit()")

    def start(self, context=True):
        self.puppets.append(puppet := Puppet(self._environment))
        if context:
            puppet.cuInit(0)
            puppet.cuCtxSetCurrent(puppet.cuDevicePrimaryCtxRetain(OUT, 0))
        return puppet

    def _ask_nvml(self, expression):
        return self._monitor.evaluate(expression.format("pynvml.nvmlDeviceGetHandleByIndex(0)"))

    def used(self):
        return self._ask_nvml("pynvml.nvmlDeviceGetMemoryInfo({}).used")

    def charge(self, puppet):
        listed = "pynvml.nvmlDeviceGetComputeRunningProcesses({})"
        return dict(self._ask_nvml(f"[(p.pid, p.usedGpuMemory) for p in {listed}]")).get(puppet.pid)

    def uuid(self):
        return self._ask_nvml("pynvml.nvmlDeviceGetUUID({})")


@pytest.fixture
def machine(on_gpu, tmp_path):
    environment = dict(os.environ)
    if not on_gpu:
        environment["LD_LIBRARY_PATH"] = str(standin_folder())
        environment["GPULEAK_SIMULATED_MACHINE"] = str(tmp_path)
    machine = Machine(environment)
    yield machine
    for puppet in machine.puppets:
        puppet.kill()


def export(owner, size):
    address = owner.cuMemAlloc_v2(OUT, size)
    return address, ByValue(owner.cuIpcGetMemHandle(HANDLE, address))


def test_allocations_round_up_to_two_mib_and_small_ones_share_a_block(machine):
    owner = machine.start()
    before = machine.used()
    large = owner.cuMemAlloc_v2(OUT, 3 * MIB + 1)
    assert machine.used() - before == 4 * MIB
    small = [owner.cuMemAlloc_v2(OUT, 4096) for _ in range(8)]
    assert machine.used() - before == 6 * MIB
    assert len({address // (2 * MIB) for address in small}) == 1
    for address in (large, *small):
        owner.cuMemFree_v2(address)
    assert machine.used() == before


def test_pitched_rows_are_padded(machine):
    owner = machine.start()
    address, pitch = owner.cuMemAllocPitch_v2(OUT, OUT, 1000, 4096, 4)
    assert pitch == 1024
    assert owner.cuMemGetAddressRange_v2(OUT, OUT, address + 5) == [address, 4 * MIB]


def test_wrong_frees_and_oversized_allocations_fail(machine):
    owner = machine.start()
    address = owner.cuMemAlloc_v2(OUT, 4 * MIB)
    assert owner.result("cuMemFree_v2", address + 512) == INVALID_VALUE
    assert owner.result("cuMemFree_v2", address) == 0
    assert owner.result("cuMemFree_v2", address) == INVALID_VALUE
    assert owner.result("cuMemAlloc_v2", OUT, 1 << 40) == OUT_OF_MEMORY


def test_handle_names_one_allocation_and_not_its_address(machine):
    owner = machine.start()
    address, handle = export(owner, 8 * MIB)
    assert owner.cuIpcGetMemHandle(HANDLE, address + MIB) == handle.content
    assert int.from_bytes(handle.content[8:12], "little") == owner.pid
    assert int.from_bytes(handle.content[16:24], "little") == 8 * MIB
    assert owner.result("cuIpcOpenMemHandle_v2", OUT, handle, 1) == INVALID_CONTEXT
    owner.cuMemFree_v2(address)
    again, new_handle = export(owner, 8 * MIB)
    assert (again, new_handle != handle) == (address, True)


def test_repeated_opens_are_counted_and_memory_goes_at_the_last_close(machine):
    owner, holder = machine.start(), machine.start()
    address, handle = export(owner, 64 * MIB)
    mapping = holder.cuIpcOpenMemHandle_v2(OUT, handle, 1)
    assert holder.cuIpcOpenMemHandle_v2(OUT, handle, 1) == mapping
    assert holder.cuMemGetAddressRange_v2(OUT, OUT, mapping) == [mapping, 64 * MIB]
    held = machine.used()
    owner.cuMemFree_v2(address)
    holder.cuIpcCloseMemHandle(mapping)
    assert machine.used() == held
    holder.cuIpcCloseMemHandle(mapping)
    assert machine.used() == held - 64 * MIB
    assert holder.result("cuIpcCloseMemHandle", mapping) == INVALID_VALUE
    assert holder.result("cuIpcOpenMemHandle_v2", OUT, handle, 1) == INVALID_VALUE


@pytest.mark.parametrize("ending", ["free", "death"])
def test_charge_moves_to_the_importer_when_the_owner_lets_go(machine, ending):
    owner, holder = machine.start(), machine.start()
    owner_before, holder_before = machine.charge(owner), machine.charge(holder)
    address, handle = export(owner, 64 * MIB)
    holder.cuIpcOpenMemHandle_v2(OUT, handle, 1)
    assert machine.charge(owner) == owner_before + 64 * MIB
    assert machine.charge(holder) == holder_before
    if ending == "free":
        owner.cuMemFree_v2(address)
        assert machine.charge(owner) == owner_before
    else:
        owner.kill()
    wait_for(lambda: machine.charge(holder) == holder_before + 64 * MIB, 5)


def test_small_import_pins_its_whole_block(machine):
    owner, holder = machine.start(), machine.start()
    before = machine.used()
    address, handle = export(owner, 4096)
    mapping = holder.cuIpcOpenMemHandle_v2(OUT, handle, 1)
    owner.cuMemFree_v2(address)
    assert machine.used() - before == 2 * MIB
    holder.cuIpcCloseMemHandle(mapping)
    assert machine.used() == before


def test_only_the_ipc_attribute_tells_an_import_from_an_allocation(machine):
    owner, holder = machine.start(), machine.start()
    address, handle = export(owner, 4 * MIB)
    mapping = holder.cuIpcOpenMemHandle_v2(OUT, handle, 1)
    assert owner.cuPointerGetAttribute(Out(4), IS_IPC_CAPABLE, address) == 1
    assert holder.cuPointerGetAttribute(Out(4), IS_IPC_CAPABLE, mapping) == 0
    assert holder.cuPointerGetAttribute(Out(4), MEMORY_TYPE, mapping) == 2


def test_managed_pointer_looks_like_device_memory_and_cannot_be_exported(machine):
    owner = machine.start()
    address = owner.cuMemAllocManaged(OUT, 4 * MIB, 1)
    assert owner.cuPointerGetAttribute(Out(4), MEMORY_TYPE, address) == 2
    assert owner.cuPointerGetAttribute(Out(4), IS_MANAGED, address) == 1
    assert owner.result("cuIpcGetMemHandle", HANDLE, address) == INVALID_VALUE


def test_context_reset_releases_its_imports(machine):
    owner = machine.start()
    before = machine.used()
    holder = machine.start()
    address, handle = export(owner, 64 * MIB)
    holder.cuIpcOpenMemHandle_v2(OUT, handle, 1)
    owner.cuMemFree_v2(address)
    holder.cuDevicePrimaryCtxReset_v2(0)
    assert machine.used() == pytest.approx(before, abs=16 * MIB)


def test_context_costs_about_518_mib_until_its_last_release(machine):
    time.sleep(0.2)
    before = machine.used()
    process = machine.start()
    assert machine.used() - before == pytest.approx(518 * MIB, rel=0.05)
    process.cuDevicePrimaryCtxRetain(OUT, 0)
    for is_active in (1, 0):
        process.cuDevicePrimaryCtxRelease_v2(0)
        assert process.cuDevicePrimaryCtxGetState(0, Out(4), Out(4))[1] == is_active
    assert machine.used() == pytest.approx(before, abs=16 * MIB)


def test_host_range_registers_once(machine):
    process = machine.start()
    process.evaluate("globals().update(pages=mmap.mmap(-1, 1 << 20))")
    address = process.evaluate("ctypes.addressof(ctypes.c_char.from_buffer(pages))")
    process.cuMemHostRegister_v2(address, MIB, 0)
    assert process.result("cuMemHostRegister_v2", address, MIB, 0) == ALREADY_REGISTERED
    assert process.result("cuMemHostUnregister", address + 4096) == INVALID_VALUE
    process.cuMemHostUnregister(address)
    assert process.result("cuMemHostUnregister", address) == NOT_REGISTERED


@pytest.mark.parametrize(
    ("asked", "version", "symbol"),
    [
        ("cuMemAlloc", 12000, "cuMemAlloc_v2"),
        ("cuIpcOpenMemHandle", 10000, "cuIpcOpenMemHandle"),
        ("cuIpcOpenMemHandle", 12000, "cuIpcOpenMemHandle_v2"),
        ("cuGetProcAddress", 12000, "cuGetProcAddress_v2"),
    ],
)
def test_both_look_ups_give_the_same_address(machine, asked, version, symbol):
    process = machine.start(context=False)
    found, _ = process.cuGetProcAddress_v2(asked.encode(), OUT, version, 0, Out(4))
    assert found == process.evaluate(f"ctypes.cast(driver.{symbol}, ctypes.c_void_p).value")


def test_driver_and_nvml_agree_on_a_devices_uuid(machine):
    uuid = machine.start().cuDeviceGetUuid_v2(Out(16), 0)
    assert machine.uuid().replace("-", "") == f"GPU{uuid.hex()}"
