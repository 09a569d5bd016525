"""Holds the stand-in driver to the real one: under --gpu the same tests run on the GPU."""

import os
import struct
import time

import pytest
from support.commands import MIB, wait_for
from support.programs import SOURCES
from support.puppet import OUT, ByValue, Out, Puppet

from gpuleak.system.installation import standin_folder

pytestmark = pytest.mark.any_driver

INVALID_VALUE, OUT_OF_MEMORY, INVALID_CONTEXT = 1, 2, 201
ALREADY_REGISTERED, NOT_REGISTERED = 712, 713
MEMORY_TYPE, IS_MANAGED, IS_IPC_CAPABLE = 2, 8, 10
NOT_READY = 600
HANDLE = Out(64)
WAITING_KERNEL = (SOURCES / "reclaim/wait_for_word.ptx").read_bytes()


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


def test_small_allocations_handle_comes_back_until_its_block_is_gone(machine):
    owner = machine.start()
    (address, handle), (other, _) = export(owner, 4096), export(owner, 4096)
    block = address - address % (2 * MIB)

    def can_reserve_block():
        reserved = owner.cuMemAddressReserve(OUT, 2 * MIB, 0, block, 0)
        owner.cuMemAddressFree(reserved, 2 * MIB)
        return reserved == block

    owner.cuMemFree_v2(address)
    assert not can_reserve_block()
    assert export(owner, 4096) == (address, handle)
    owner.cuMemFree_v2(address)
    owner.cuMemFree_v2(other)
    assert can_reserve_block()
    assert export(owner, 4096)[1] != handle


@pytest.mark.parametrize("call", ["cuIpcCloseMemHandle", "cuMemFree_v2"])
def test_close_and_free_wait_for_a_kernel_and_an_open_does_not(machine, call):
    owner, holder = machine.start(), machine.start()
    (_, handle), own = export(owner, 4 * MIB), holder.cuMemAlloc_v2(OUT, 4 * MIB)
    context, event = holder.cuCtxGetCurrent(OUT), holder.cuEventCreate(OUT, 2)
    module = holder.cuModuleLoadData(OUT, WAITING_KERNEL)
    kernel = holder.cuModuleGetFunction(OUT, module, b"wait_for_word")
    word = holder.cuMemAllocHost_v2(OUT, 64)
    # The word, the kernel's two arguments, and the list of those.
    content = struct.pack("5Q", 0, word, 1, word + 8, word + 16)
    holder.evaluate(f"ctypes.memmove({word}, {content!r}, 40)")
    holder.cuLaunchKernel(kernel, *[1] * 6, 0, holder.cuStreamCreate(OUT, 1), word + 24, 0)
    mapping = holder.cuIpcOpenMemHandle_v2(OUT, handle, 1)
    holder.cuCtxRecordEvent(context, event)
    assert holder.result("cuEventQuery", event) == NOT_READY
    holder.evaluate(f"threading.Timer(0.2, ctypes.memset, ({word}, 1, 1)).start()")
    assert holder.result(call, own if call == "cuMemFree_v2" else mapping) == 0
    assert holder.evaluate(f"ctypes.string_at({word}, 1)") == b"\1"
    assert holder.result("cuEventQuery", event) == 0


def test_event_for_a_whole_context_spoils_a_capture_and_a_close_does_not(machine):
    owner, holder = machine.start(), machine.start()
    mapping = holder.cuIpcOpenMemHandle_v2(OUT, export(owner, 4 * MIB)[1], 1)
    stream, event = holder.cuStreamCreate(OUT, 1), holder.cuEventCreate(OUT, 2)
    holder.cuStreamBeginCapture_v2(stream, 2)
    holder.cuIpcCloseMemHandle(mapping)
    holder.cuStreamEndCapture(stream, OUT)
    holder.cuStreamBeginCapture_v2(stream, 2)
    assert holder.result("cuCtxRecordEvent", holder.cuCtxGetCurrent(OUT), event) == 900
    assert holder.result("cuStreamEndCapture", stream, OUT) == 901


def test_contexts_id_ends_at_a_reset(machine):
    owner = machine.start()
    context = owner.cuCtxGetCurrent(OUT)
    first = owner.cuCtxGetId(context, OUT)
    owner.cuDevicePrimaryCtxReset_v2(0)
    assert owner.result("cuCtxGetId", context, OUT) == 709
    assert owner.cuCtxGetId(owner.cuDevicePrimaryCtxRetain(OUT, 0), OUT) != first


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


SHAREABLE = struct.pack("<iiii16x", 1, 1, 1, 0)
RESERVED, THRESHOLD = 5, 4


def test_virtual_memory_lives_until_it_is_released_and_unmapped(machine):
    process = machine.start()
    before = machine.used()
    handle = process.cuMemCreate(OUT, 8 * MIB, SHAREABLE, 0)
    address = process.cuMemAddressReserve(OUT, 32 * MIB, 0, 0, 0)
    process.cuMemMap(address, 8 * MIB, 0, handle, 0)
    assert process.result("cuMemUnmap", address, 2 * MIB) == INVALID_VALUE
    assert process.result("cuMemAddressFree", address, 32 * MIB) == INVALID_VALUE
    assert process.result("cuIpcGetMemHandle", HANDLE, address) == INVALID_VALUE
    assert process.cuMemRetainAllocationHandle(OUT, address + 4096) == handle
    assert [process.result("cuMemRelease", handle) for _ in range(3)] == [0, 0, INVALID_VALUE]
    assert machine.used() - before == 8 * MIB
    assert [process.result("cuMemUnmap", address, 24 * MIB) for _ in range(2)] == [0, 0]
    assert machine.used() == before


@pytest.mark.parametrize("form", ["posix", "dma-buf"])
def test_descriptor_keeps_memory_charged_to_no_process_until_its_last_copy_goes(machine, form):
    owner, receiver = machine.start(), machine.start()
    before = machine.used(), machine.charge(owner), machine.charge(receiver)
    if form == "posix":
        handle = owner.cuMemCreate(OUT, 64 * MIB, SHAREABLE, 0)
        descriptor = owner.cuMemExportToShareableHandle(Out(4), handle, 1, 0)
        owner.cuMemRelease(handle)
    else:
        address = owner.cuMemAlloc_v2(OUT, 64 * MIB)
        descriptor = owner.cuMemGetHandleForAddressRange(Out(4), address, 64 * MIB, 1, 0)
        owner.cuMemFree_v2(address)
    copy = owner.pass_descriptor(descriptor, receiver)
    owner.evaluate(f"os.close({descriptor})")
    assert (machine.used() - 64 * MIB, machine.charge(owner), machine.charge(receiver)) == before
    receiver.evaluate(f"os.close({copy})")
    wait_for(lambda: machine.used() == before[0], 5)


def test_lock_on_an_exported_descriptor_shows_in_the_receiver_and_the_import_works(machine):
    owner, receiver = machine.start(), machine.start()
    handle = owner.cuMemCreate(OUT, 2 * MIB, SHAREABLE, 0)
    descriptor = owner.cuMemExportToShareableHandle(Out(4), handle, 1, 0)
    lock = struct.pack("hhqqi4x", 0, 0, 12345678901, 1, 0)
    owner.evaluate(f"fcntl.fcntl({descriptor}, fcntl.F_OFD_SETLK, {lock!r})")
    copy = owner.pass_descriptor(descriptor, receiver)
    assert "12345678901 12345678901" in receiver.evaluate(
        f"open('/proc/self/fdinfo/{copy}').read()"
    )
    assert receiver.result("cuMemImportFromShareableHandle", OUT, copy, 1) == 0


def test_pool_grows_in_chunks_and_shrinks_to_its_threshold_at_a_synchronisation(machine):
    process = machine.start()
    pool, before = process.cuDeviceGetDefaultMemPool(OUT, 0), machine.used()
    process.cuMemPoolSetAttribute(pool, THRESHOLD, struct.pack("Q", 64 * MIB))
    address = process.cuMemAllocAsync(OUT, 100 * MIB, 0)
    assert process.result("cuIpcGetMemHandle", HANDLE, address) == INVALID_VALUE
    process.cuMemFreeAsync(address, 0)
    assert (
        machine.used() - before == process.cuMemPoolGetAttribute(pool, RESERVED, OUT) == 128 * MIB
    )
    process.cuCtxSynchronize()
    assert machine.used() - before == 64 * MIB


def test_graph_allocation_takes_a_chunk_at_launch_and_outlives_its_graph(machine):
    process = machine.start()
    stream = process.cuStreamCreate(OUT, 1)
    for _ in range(2):
        process.cuStreamBeginCapture_v2(stream, 0)
        process.cuMemAllocAsync(OUT, 8 * MIB, stream)
        graph = process.cuStreamEndCapture(stream, OUT)
        executable = process.cuGraphInstantiateWithFlags(OUT, graph, 0)
        before = machine.used()
        process.cuGraphLaunch(executable, stream)
        process.cuStreamSynchronize(stream)
        process.cuGraphExecDestroy(executable)
        process.cuGraphDestroy(graph)
        assert machine.used() - before == 32 * MIB


def test_streams_cost_memory_for_good_and_events_nothing(machine):
    process = machine.start()
    before = machine.used()
    for _ in range(1000):
        process.cuEventCreate(OUT, 0)
    assert machine.used() == before
    for stream in [process.cuStreamCreate(OUT, 0) for _ in range(200)]:
        process.cuStreamDestroy_v2(stream)
    assert machine.used() - before == pytest.approx(546 * MIB / 5, rel=0.05)


def test_stack_limit_of_8_kib_costs_1848_mib(machine):
    process = machine.start()
    if process.cuDeviceGetName(Out(64), 64, 0).split()[1].rstrip(b"\0") not in (
        b"GPU",
        b"H100",
        b"H200",
    ):
        pytest.skip("the figure depends on the number of multiprocessors")
    before = machine.used()
    process.cuCtxSetLimit(0, 8192)
    assert machine.used() - before == pytest.approx(1848 * MIB, rel=0.01)
