"""Reclaiming for as long as an attach lasts, and the closes that are owed after it."""

import ctypes
import os
import signal
import subprocess
import time
from contextlib import contextmanager

import pytest
from support.commands import GPULEAK, MIB, report_of, wait_for
from support.puppet import OUT, ByValue, Out, Puppet
from support.running import hook_threads, standin_environment

from gpuleak.system import procfs

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")

INVALID_VALUE = 1


@pytest.fixture
def pair():
    processes = [Puppet(standin_environment()) for _ in range(2)]
    for each in processes:
        each.cuInit(0)
        each.cuCtxSetCurrent(each.cuDevicePrimaryCtxRetain(OUT, 0))
    yield processes
    for each in processes:
        each.kill()


def slot_of(process, name):
    """Where the driver's stub for a call leads."""
    start = process.evaluate(f"ctypes.cast(driver.{name}, ctypes.c_void_p).value")
    code = process.evaluate(f"ctypes.string_at({start}, 128)")
    end = code.index(b"\xff\x15") + 6
    slot = start + end + ctypes.c_int32.from_buffer_copy(code[end - 4 : end]).value
    return process.evaluate(f"ctypes.c_uint64.from_address({slot}).value")


@contextmanager
def attached(pair, ending=signal.SIGINT):
    pids = [str(each.pid) for each in pair]
    command = [*GPULEAK, "attach", "--reclaim-from", "*", *pids]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as gpuleak:
        assert "reclaiming" in gpuleak.stderr.readline()
        # Reclaiming starts after the census.
        time.sleep(0.3)
        try:
            yield
        finally:
            gpuleak.send_signal(ending)
            gpuleak.communicate()
    wait_for(lambda: not any(hook_threads(each.pid) for each in pair))


def share(owner, holder):
    address = owner.cuMemAlloc_v2(OUT, 8 * MIB)
    handle = ByValue(owner.cuIpcGetMemHandle(Out(64), address))
    return address, holder.cuIpcOpenMemHandle_v2(OUT, handle, 1)


def is_mapped(holder, address):
    return holder.result("cuMemGetAddressRange_v2", OUT, OUT, address) == 0


def strand(owner, holder):
    address, mapping = share(owner, holder)
    owner.cuMemFree_v2(address)
    holder.cuCtxSynchronize()
    return mapping


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_earlier_mappings_stay_and_owed_closes_are_answered_afterwards(pair, ending):
    owner, holder = pair
    names = ("cuIpcCloseMemHandle", "cuMemFree_v2", "cuLaunchKernel", "cuCtxSynchronize")
    before = [slot_of(holder, name) for name in names]
    earlier = strand(owner, holder)
    with attached(pair, ending):
        reclaimed = [strand(owner, holder) for _ in range(3)]
        _, live = share(owner, holder)
    later = strand(owner, holder)
    assert [is_mapped(holder, each) for each in (earlier, live, later)] == [True] * 3
    assert not any(is_mapped(holder, each) for each in reclaimed)
    assert [slot_of(holder, e) == was for e, was in zip(names, before, strict=True)] == [
        *(False, True, True, True)
    ]
    assert slot_of(owner, names[0]) - slot_of(owner, names[1]) == before[0] - before[1]
    assert "gpuleak" not in "".join(
        procfs.read_text(f"/proc/{holder.pid}/task/{each}/comm")
        for each in os.listdir(f"/proc/{holder.pid}/task")
    )
    for mapping in (earlier, *reclaimed, live, later):
        holder.cuIpcCloseMemHandle(mapping)
    assert holder.result("cuIpcCloseMemHandle", reclaimed[0]) == INVALID_VALUE


def test_second_attach_goes_on_and_leaves_nothing_once_all_is_paid(pair):
    owner, holder = pair
    before = slot_of(holder, "cuIpcCloseMemHandle")
    with attached(pair):
        first = strand(owner, holder)
    with attached(pair):
        second = strand(owner, holder)
        assert not is_mapped(holder, second)
        holder.cuIpcCloseMemHandle(first)
        holder.cuIpcCloseMemHandle(second)
    report = report_of("trace.json")
    assert (report["reclaimed_bytes"], report["gaps"]) == (8 * MIB, ())
    assert report["verdict"] != "misuse"
    assert slot_of(holder, "cuIpcCloseMemHandle") == before


def test_capture_from_before_the_attach_is_not_spoiled(pair):
    owner, holder = pair
    stream = holder.cuStreamCreate(OUT, 1)
    holder.cuStreamBeginCapture_v2(stream, 2)
    with attached(pair):
        address, mapping = share(owner, holder)
        owner.cuMemFree_v2(address)
        time.sleep(0.2)
        holder.cuStreamEndCapture(stream, OUT)
        holder.cuCtxSynchronize()
        assert not is_mapped(holder, mapping)
